-- KEYS: the origins' reports, each after the 13 digits of its time. ARGV: the origin, its report, and their life.

local now = now_ms()
for _, origin in ipairs(redis.call('HKEYS', KEYS[1])) do
  local at = tonumber(string.sub(redis.call('HGET', KEYS[1], origin), 1, 13))
  if at + ARGV[3] < now then redis.call('HDEL', KEYS[1], origin) end
end
redis.call('HSET', KEYS[1], ARGV[1], string.format('%013.0f', now) .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3] + 1000)
