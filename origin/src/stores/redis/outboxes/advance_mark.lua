-- Moves a lane's mark on, or removes it. KEYS: the outbox's state. ARGV: a time before which MySQL has everything.

local mark, stored_before = redis.call('HMGET', KEYS[1], 'kafka_since', 'kafka_until'), tonumber(ARGV[1])
if not mark[1] then return 0 end
if tonumber(mark[2]) < stored_before then
  redis.call('HDEL', KEYS[1], 'kafka_since', 'kafka_until')
elseif tonumber(mark[1]) < stored_before then
  redis.call('HSET', KEYS[1], 'kafka_since', ARGV[1])
end
return 0
