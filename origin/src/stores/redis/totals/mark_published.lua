-- KEYS: changed, publishing, the lane's state. ARGV: a round, lists of subjects. Returns the lag.

if #ARGV > 1 and redis.call('HGET', KEYS[3], 'round') == ARGV[1] then redis.call('SREM', KEYS[2], unpack(ARGV, 2)) end
return lag_ms(now_ms())
