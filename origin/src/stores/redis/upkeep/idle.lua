-- A lane's resident lists from before a cut-off, oldest first. What was last used before that is idle, and whole in MySQL.
-- KEYS: outbox, its state, resident set. ARGV: the time in milliseconds, how many. Returns {cut-off, lists}.

local cutoff = math.min(now_ms() - ARGV[1], unstored_since_ms(KEYS[1], KEYS[2]))
return { cutoff, redis.call('ZRANGE', KEYS[3], '-inf', cutoff - 1, 'BYSCORE', 'LIMIT', 0, ARGV[2]) }
