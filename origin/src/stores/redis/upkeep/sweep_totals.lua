-- Gives the totals of one resident list a TTL, and lists again those that have been used since.
-- KEYS: resident set, the totals. ARGV: the list, the cut-off, the names, the TTL. Returns how many got it.

local swept = 0
if redis.call('ZREM', KEYS[1], ARGV[1]) == 0 then return 0 end
for index, total in ipairs(redis.call('MGET', unpack(KEYS, 2))) do
  local used_ms, at = used_ms_of(total or '')
  if used_ms and used_ms >= tonumber(ARGV[2]) then
    note_residents(KEYS[1], 'total', { ARGV[index + 2] }, used_ms)
  elseif used_ms then
    redis.call('SET', KEYS[index + 1], sub(total, at), 'PX', ARGV[#ARGV])
    swept = swept + 1
  end
end
return swept
