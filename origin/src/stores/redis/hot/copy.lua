-- KEYS: a hot key's copy. Returns {its value, milliseconds left}, or {nothing, this node's time}.

local value = redis.call('GET', KEYS[1])
return value and { value, redis.call('PTTL', KEYS[1]) } or { '', now_ms() }
