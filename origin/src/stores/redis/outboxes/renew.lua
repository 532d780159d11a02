-- KEYS: outbox, its state. ARGV: a lease's token, and its new length.

if redis.call('HGET', KEYS[2], 'lease') ~= ARGV[1] then return 0 end
return redis.call('HSET', KEYS[2], 'leased_until', now_ms() + ARGV[2])
