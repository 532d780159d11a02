-- KEYS: outbox, its state. Returns the operations that wait, the time of the oldest (or the present), the present.

local now, oldest = now_ms(), oldest_ms(KEYS[1])
return { oldest and math.max(tonumber(redis.call('HGET', KEYS[2], 'backlog') or 0), 1) or 0, oldest or now, now }
