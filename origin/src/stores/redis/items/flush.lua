-- Outdates all of a namespace's items in one lane. The filter goes too, since rows may have come from anywhere.
-- KEYS: generation, filter state, filter bits. ARGV: a new generation.

redis.call('UNLINK', KEYS[2], KEYS[3])
return redis.call('SET', KEYS[1], ARGV[1])
