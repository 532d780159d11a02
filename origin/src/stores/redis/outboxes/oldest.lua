-- When the oldest entry of an outbox was accepted, or nil if it is empty.
local function oldest_ms(outbox)
  local entry = redis.call('XRANGE', outbox, '-', '+', 'COUNT', 1)[1]
  return entry and tonumber(string.match(entry[1], '^%d+'))
end

-- When the oldest operation that MySQL may lack was accepted: it is in the outbox, or has gone on to Kafka.
local function unstored_since_ms(outbox, state)
  return math.min(oldest_ms(outbox) or math.huge, tonumber(redis.call('HGET', state, 'kafka_since') or math.huge))
end
