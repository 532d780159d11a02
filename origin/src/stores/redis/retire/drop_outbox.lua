-- Removes an outbox that is empty, and its state. KEYS: outbox, its state.

if redis.call('XLEN', KEYS[1]) > 0 then return 0 end
return redis.call('UNLINK', KEYS[1], KEYS[2])
