-- Removes the slices of one resident list, and lists again those that have been used since. A head goes together with its
-- members, so one that has spilled is listed again too, unless their keys are given.
-- KEYS: resident set, the heads, any members keys. ARGV: the list, the cut-off, the names. Returns how many went.

local count, swept = #ARGV - 2, 0
if call('ZREM', KEYS[1], ARGV[1]) == 0 then return 0 end
fetch_heads(2, count + 1)
for index = 1, count do
  local key = KEYS[index + 1]
  if stored_heads[key] then
    local head = read_head(key)
    local spilled = head.room == SPILLED
    if head.used >= tonumber(ARGV[2]) or spilled and #KEYS == count + 1 then
      note_residents(KEYS[1], spilled and 'spilled' or 'head', { ARGV[index + 2] }, head.used)
    else
      call('UNLINK', key, unpack(KEYS, count + 2))
      swept = swept + 1
    end
  end
end
return swept
