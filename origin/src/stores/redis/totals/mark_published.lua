-- KEYS: changed, publishing, the lane's state. ARGV: a round, lists of subjects. Returns the lag.

if redis.call('HGET', KEYS[3], 'round') == ARGV[1] then
  if #ARGV > 1 then redis.call('SREM', KEYS[2], unpack(ARGV, 2)) end
  redis.call('HDEL', KEYS[3], 'given_at')
end
return lag_ms(now_ms())
