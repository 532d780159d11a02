-- KEYS: a head and a members key for each look-up. ARGV: the user of each, or one user for all.
-- Returns for each, as one number, the stamp or 0; negated and less 1 if the head is not loaded.
-- A reply that is a table would cost Lua more than a second command does.

local call, KEYS, ARGV, stamps = redis.call, KEYS, ARGV, {}
for index = 1, #KEYS / 2 do
  local stamp = tonumber(call('HGET', KEYS[2 * index], ARGV[index] or ARGV[1]) or 0)
  stamps[index] = call('HEXISTS', KEYS[2 * index - 1], 'loaded') == 1 and stamp or -stamp - 1
end
return stamps
