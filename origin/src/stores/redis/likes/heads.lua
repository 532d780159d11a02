-- KEYS: outbox, its state, heads. Returns for each a ticket, and with it for one that is loaded its likes, or all its
-- fields if it has reactions. For any other that is -1 if the Ledger's tally is right; or, if the outbox or Kafka holds
-- writes that neither has counted, -2 less the time of the oldest.

local time = redis.call('TIME')
local ticket = math.max(time[1] * 1000000 + time[2], (redis.call('HGET', KEYS[2], 'ticket') or 0) + 1)
redis.call('HSET', KEYS[2], 'ticket', string.format('%.0f', ticket))

local replies, since = {}, nil
for index = 3, #KEYS do
  local state, count = redis.call('HMGET', KEYS[index], 'loaded', 'likes', 'forced', 'r0'), -1
  if state[1] then
    count = state[4] and redis.call('HGETALL', KEYS[index]) or math.max(tonumber(state[2] or 0), 0)
  elseif state[3] then
    since = since or unstored_since_ms(KEYS[1], KEYS[2])
    if since <= tonumber(state[3]) then count = -2 - since end
  end
  replies[index - 2] = { count, ticket }
end
return replies
