-- KEYS: outbox, its state, heads. Returns {a ticket, a time, the heads}. Where a head is not loaded, the time is that of
-- the oldest write that the outbox or Kafka holds, if there is one.

local time = redis.call('TIME')
local ticket = math.max(time[1] * 1000000 + time[2], (redis.call('HGET', KEYS[2], 'ticket') or 0) + 1)
redis.call('HSET', KEYS[2], 'ticket', string.format('%.0f', ticket))

local heads = redis.call('MGET', unpack(KEYS, 3))
for _, head in ipairs(heads) do
  if head and string.byte(head) == 0 then
    local since = unstored_since_ms(KEYS[1], KEYS[2])
    return { ticket, since < math.huge and since, heads }
  end
end
return { ticket, false, heads }
