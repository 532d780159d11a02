-- Begins or joins the loads of some heads. KEYS: heads. ARGV: a new token, how long a head without members lives.
-- Returns for each {token, cursor}, or nil if it is loaded.

local heads, fences = read_heads(KEYS), {}
for index, key in ipairs(KEYS) do fences[index] = not heads[key].loaded and open(heads[key], ARGV[1], ARGV[2]) end
write_heads(heads)
return fences
