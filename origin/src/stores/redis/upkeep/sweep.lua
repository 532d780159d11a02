-- Removes a subject's head and members together, unless it was used since it was listed.
-- KEYS: resident set, head, members. ARGV: the subject's name, the cut-off.

local used = redis.call('ZSCORE', KEYS[1], ARGV[1])
if not used or tonumber(used) >= tonumber(ARGV[2]) then return 0 end
redis.call('UNLINK', unpack(KEYS, 2))
return redis.call('ZREM', KEYS[1], ARGV[1])
