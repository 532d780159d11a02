-- KEYS: totals. Returns for each a ticket and what is stored.

local replies = {}
for index, total in ipairs(redis.call('MGET', unpack(KEYS))) do
  local tickets = {}
  each_part(total or '', function(number, ticket) tickets[number] = ticket end)
  replies[index] = { next_ticket(tickets), total or '' }
end
return replies
