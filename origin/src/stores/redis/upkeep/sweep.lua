-- Removes a subject's head and members together, unless it was used since it was listed.
-- KEYS: resident set, total, head, and its members keys if it has spilled. ARGV: the subject's name, the cut-off, how long its total lives on.

local used = redis.call('ZSCORE', KEYS[1], ARGV[1])
if not used or tonumber(used) >= tonumber(ARGV[2]) then return 0 end
redis.call('PEXPIRE', KEYS[2], ARGV[3], 'NX')
redis.call('UNLINK', unpack(KEYS, 3))
return redis.call('ZREM', KEYS[1], ARGV[1])
