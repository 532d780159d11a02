-- KEYS: for each slice its head, and then the members key of each look-up in it. ARGV: for each slice the number of
-- look-ups, and their users.
-- Returns for each, as one number, the stamp or 0; negated and less 1 if the head is not loaded. A table would cost
-- Lua more than a second command does, so only a like that is not plain gets one: {its register, whether loaded}.

local ROOM_AT, SPILLED = 28, -1
local call, KEYS, ARGV, replies, count, at = redis.call, KEYS, ARGV, {}, 0, 1
while at <= #KEYS do
  local head, size = call('GET', KEYS[at]), tonumber(ARGV[at])
  local loaded, room, first = 0, 0, ''
  if head then loaded, room, first = string.byte(head), struct.unpack('>bs', head, ROOM_AT) end
  for index = at + 1, at + size do
    local user = ARGV[index]
    local register = room == SPILLED and call('HGET', KEYS[index], user)
    if not register and string.find(first, user, 1, true) then
      local _, last = string.find(first, '\2' .. user .. '\3', 1, true)
      register = last and string.match(first, '%d+', last)
    end
    count = count + 1
    if register and #register > 16 then
      replies[count] = { register, loaded }
    else
      local stamp = tonumber(register or 0)
      replies[count] = loaded == 1 and stamp or -stamp - 1
    end
  end
  at = at + size + 1
end
return replies
