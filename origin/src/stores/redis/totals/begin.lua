-- KEYS: totals. Returns for each a ticket and what is stored.

local replies = {}
for index, total in ipairs(redis.call('MGET', unpack(KEYS))) do
  replies[index] = { next_ticket(total or ''), total or '' }
end
return replies
