-- KEYS: a head and a members key for each look-up. ARGV: its user.
-- Returns for each, as one number, the stamp or 0; negated and less 1 if the head is not loaded.

local stamps = {}
for index, user in ipairs(ARGV) do
  local state = redis.call('HMGET', KEYS[2 * index - 1], 'loaded', 'rev')
  local stamp = state[2] and tonumber(redis.call('HGET', KEYS[2 * index], user) or 0) or 0
  stamps[index] = state[1] and stamp or -stamp - 1
end
return stamps
