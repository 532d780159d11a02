-- Adds to a head's tally. Merges since it was read have added to it too, so the correction still holds.
-- KEYS: the head. ARGV: the token that it was read with, and what to add to its likes and to each reaction.

local heads = read_heads(KEYS)
local head = heads[KEYS[1]]
if head.missing or head.token ~= ARGV[1] then return 0 end
head.likes, head.changed = head.likes + ARGV[2], true
for arg = 3, #ARGV do add_to_reaction(head, arg - 3, tonumber(ARGV[arg])) end
write_heads(heads)
return 1
