-- Begins or joins the loads of some heads. KEYS: heads. ARGV: a new token, how long a head without members lives.
-- Returns for each its fence, or nil if it is loaded.

local fences = {}
fetch_heads(1, #KEYS)
for index, key in ipairs(KEYS) do
  local head = read_head(key)
  fences[index] = not head.loaded and open(head, ARGV[1], ARGV[2])
end
write_heads()
return fences
