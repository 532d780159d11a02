-- Makes heads load again, and fences the loads that are under way. Their members stay, since the outbox may hold
-- some that MySQL lacks. KEYS: heads.

local now = now_ms()
for _, head in ipairs(KEYS) do
  if redis.call('HEXISTS', head, 'rev') == 1 then redis.call('HSET', head, 'forced', now) end
  redis.call('HDEL', head, 'loaded', 'token', 'cursor')
end
return 0
