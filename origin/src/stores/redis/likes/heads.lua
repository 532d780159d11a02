-- KEYS: outbox, its state, heads. Returns for each that is loaded its likes, or all its fields if it has reactions.
-- For any other it returns -1 if the Ledger's tally is right, or -2 if the outbox or Kafka holds writes that neither
-- has counted.

local counts = {}
for index = 3, #KEYS do
  local state = redis.call('HMGET', KEYS[index], 'loaded', 'likes', 'forced', 'r0')
  if state[1] then
    counts[index - 2] = state[4] and redis.call('HGETALL', KEYS[index]) or math.max(tonumber(state[2] or 0), 0)
  elseif state[3] and unstored_since_ms(KEYS[1], KEYS[2]) <= tonumber(state[3]) then
    counts[index - 2] = -2
  else
    counts[index - 2] = -1
  end
end
return counts
