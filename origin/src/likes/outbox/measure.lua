-- KEYS: outbox, its state. Returns the operations that wait, the time of the oldest (or the present), the present,
-- and the time of the oldest that may wait in Kafka (or nil).

local now, oldest, state = now_ms(), oldest_ms(KEYS[1]), redis.call('HMGET', KEYS[2], 'backlog', 'kafka_since')
return { oldest and math.max(tonumber(state[1] or 0), 1) or 0, oldest or now, now, state[2] }
