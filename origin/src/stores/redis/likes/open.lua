-- Begins or joins the loads of some heads. KEYS: heads. ARGV: a new token, how long a head without members lives.
-- Returns for each its fence, or nil if it is loaded.

local fences = {}
fetch_heads(1, #KEYS)
for index, key in ipairs(KEYS) do
  fences[index] = not is_loaded(key) and open(key, ARGV[1], ARGV[2])
end
write_heads()
return fences
