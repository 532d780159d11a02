-- KEYS: outbox, its state, heads. Returns for each its likes if it is loaded, -1 if MySQL's count row is right, or -2
-- if the outbox or Kafka holds writes that neither has counted.

local counts = {}
for index = 3, #KEYS do
  local state = redis.call('HMGET', KEYS[index], 'loaded', 'likes', 'forced')
  if state[1] then
    counts[index - 2] = math.max(tonumber(state[2] or 0), 0)
  elseif state[3] and unstored_since_ms(KEYS[1], KEYS[2]) <= tonumber(state[3]) then
    counts[index - 2] = -2
  else
    counts[index - 2] = -1
  end
end
return counts
