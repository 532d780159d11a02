-- Lists a lane's subjects that have been idle for a time, oldest first, and of which MySQL lacks nothing.
-- KEYS: outbox, its state, resident set. ARGV: the time in milliseconds, how many. Returns {cut-off, names}.

local cutoff = math.min(now_ms() - ARGV[1], unstored_since_ms(KEYS[1], KEYS[2]))
return { cutoff, redis.call('ZRANGE', KEYS[3], '-inf', cutoff - 1, 'BYSCORE', 'LIMIT', 0, ARGV[2]) }
