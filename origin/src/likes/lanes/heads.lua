-- KEYS: outbox, heads. Returns for each its likes if it is loaded, -1 if MySQL's count row is right, or -2 if the
-- outbox holds writes that neither has counted.

local counts = {}
for index = 2, #KEYS do
  local state = redis.call('HMGET', KEYS[index], 'loaded', 'likes', 'forced')
  if state[1] then
    counts[index - 1] = math.max(tonumber(state[2] or 0), 0)
  elseif state[3] and (oldest_ms(KEYS[1]) or math.huge) <= tonumber(state[3]) then
    counts[index - 1] = -2
  else
    counts[index - 1] = -1
  end
end
return counts
