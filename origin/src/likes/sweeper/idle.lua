-- Lists a lane's subjects that have been idle for a time, oldest first, and of which the outbox holds nothing.
-- KEYS: outbox, resident set. ARGV: the time in milliseconds, how many. Returns {cut-off, names}.

local cutoff = math.min(now_ms() - ARGV[1], oldest_ms(KEYS[1]) or math.huge)
return { cutoff, redis.call('ZRANGE', KEYS[2], '-inf', cutoff - 1, 'BYSCORE', 'LIMIT', 0, ARGV[2]) }
