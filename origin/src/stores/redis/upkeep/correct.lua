-- Adds to a head's tally. Merges since it was read have added to it too, so the correction still holds.
-- KEYS: the head. ARGV: the token that it was read with, then fields and amounts.

if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return 0 end
for arg = 2, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[arg], ARGV[arg + 1]) end
return 1
