-- Ends a lease. KEYS: outbox, its state, its users. ARGV: the token, and to trim what was taken, its last id, its operations,
-- and whether it went to Kafka, where MySQL may lack it for a while yet.
-- Returns 0 if the lease is no longer the caller's: another relay took over, or Redis was wiped.

if redis.call('HGET', KEYS[2], 'lease') ~= ARGV[1] then return 0 end
if ARGV[2] then
  local ms, sequence = string.match(ARGV[2], '^(%d+)-(%d+)$')
  if ARGV[4] == '1' then
    redis.call('HSETNX', KEYS[2], 'kafka_since', oldest_ms(KEYS[1]) or ms)
    redis.call('HSET', KEYS[2], 'kafka_until', math.max(ms, redis.call('HGET', KEYS[2], 'kafka_until') or 0))
  end
  for _, stream in ipairs({ KEYS[1], KEYS[3] }) do redis.call('XTRIM', stream, 'MINID', ms .. '-' .. (sequence + 1)) end
  redis.call('HINCRBY', KEYS[2], 'backlog', -ARGV[3])
end
redis.call('HDEL', KEYS[2], 'lease', 'leased_until')
return 1
