-- Adds to a head's tally. Merges since it was read have added to it too, so the correction still holds.
-- KEYS: the head. ARGV: the token that it was read with, and what to add to its likes and to each reaction.

fetch_heads(1, 1)
local head = read_head(KEYS[1])
if not stored_heads[KEYS[1]] or head.token ~= ARGV[1] then return 0 end
head.likes = head.likes + ARGV[2]
for arg = 3, #ARGV do add_to_reaction(head, arg - 3, tonumber(ARGV[arg])) end
keep(head)
write_heads()
return 1
