-- Names the subjects whose likes the relay is late with, each to one caller. It is a lane's share of those that were
-- last used since its oldest outbox entry, and at least a while ago.
-- KEYS: outbox, its state, resident set. ARGV: that while in milliseconds, how many at most.

local oldest, last = oldest_ms(KEYS[1]), now_ms() - ARGV[1]
if not oldest or oldest > last then return {} end
local first = math.max(oldest, (redis.call('HGET', KEYS[2], 'named_until') or 0) + 1)
redis.call('HSET', KEYS[2], 'named_until', last)
return redis.call('ZRANGE', KEYS[3], first, last, 'BYSCORE', 'LIMIT', 0, ARGV[2])
