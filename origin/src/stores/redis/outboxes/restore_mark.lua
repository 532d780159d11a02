-- Marks a lane while the consumers are behind, since a wipe may have taken its mark.
-- KEYS: the outbox's state. ARGV: a time.

redis.call('HSETNX', KEYS[1], 'kafka_since', ARGV[1])
return redis.call('HSETNX', KEYS[1], 'kafka_until', ARGV[1])
