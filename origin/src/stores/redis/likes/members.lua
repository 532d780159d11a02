-- KEYS: the head of each look-up, and then the members key of each. ARGV: the user of each, or one user for all.
-- Returns for each, as one number, the stamp or 0; negated and less 1 if the head is not loaded. A table would cost
-- Lua more than a second command does, so only a like that is not plain gets one: {its register, whether loaded}.

local call, KEYS, ARGV, replies = redis.call, KEYS, ARGV, {}
local count = #KEYS / 2
for index, head in ipairs(call('MGET', unpack(KEYS, 1, count))) do
  local register = call('HGET', KEYS[count + index], ARGV[index] or ARGV[1])
  local loaded = head and string.byte(head) or 0
  if register and #register > 16 then
    replies[index] = { register, loaded }
  else
    local stamp = tonumber(register or 0)
    replies[index] = loaded == 1 and stamp or -stamp - 1
  end
end
return replies
