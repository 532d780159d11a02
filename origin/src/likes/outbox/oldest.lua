-- When the oldest entry of an outbox was accepted, or nil if it is empty.
local function oldest_ms(outbox)
  local entry = redis.call('XRANGE', outbox, '-', '+', 'COUNT', 1)[1]
  return entry and tonumber(string.match(entry[1], '^%d+'))
end
