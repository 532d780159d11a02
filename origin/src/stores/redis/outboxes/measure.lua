-- KEYS: outbox, its state. Returns the operations that wait, the time of the oldest (or the present), the present,
-- the time of the oldest that may wait in Kafka (or nil), and that of the last note of life (or nil).

local now, oldest = now_ms(), oldest_ms(KEYS[1])
local state = redis.call('HMGET', KEYS[2], 'backlog', 'kafka_since', 'alive_at')
return { oldest and math.max(tonumber(state[1] or 0), 1) or 0, oldest or now, now, state[2], state[3] }
