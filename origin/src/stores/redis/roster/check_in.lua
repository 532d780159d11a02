-- KEYS: the origins' reports, each after the 13 digits of its time. ARGV: the origin, its report, and their life.

local now, all = now_ms(), redis.call('HGETALL', KEYS[1])
for index = 1, #all, 2 do
  local at = tonumber(string.sub(all[index + 1], 1, 13))
  if at + ARGV[3] < now then redis.call('HDEL', KEYS[1], all[index]) end
end
redis.call('HSET', KEYS[1], ARGV[1], string.format('%013.0f', now) .. ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[3] + 1000)
