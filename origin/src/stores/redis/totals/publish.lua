-- Merges parts into totals: of two with one number, the higher ticket wins.
-- KEYS: resident set, totals. ARGV: for each total its subject's name, the parts, and how long it must live at least.
-- A life of 0 means that the Ledger may lack what it says. It then has no TTL, so that it is not evicted, and joins the
-- resident set, so that the sweeper gives it one later.

-- What outdates the Ledger's part lives for twice as long, so a part that took longer to come may have missed that.
local MOST_DELAY_US = 5000000

local stored, kept = redis.call('MGET', unpack(KEYS, 2)), {}
for index = 1, #stored do
  local key, name, life = KEYS[index + 1], ARGV[3 * index - 2], tonumber(ARGV[3 * index])
  local parts, places, tickets = {}, {}, {}
  local function merge(number, ticket, part)
    if number == OUTDATED and ticket == 0 then
      ticket = next_ticket(tickets)
      part = struct.pack(HEAD, OUTDATED, ticket, 0)
    end
    if ticket >= (tickets[number] or 0) then
      places[number] = places[number] or #parts + 1
      parts[places[number]], tickets[number] = part, ticket
    end
  end
  each_part(stored[index] or '', merge)
  each_part(ARGV[3 * index - 1], function(number, ticket, part)
    if number ~= LEDGER or now_us - ticket < MOST_DELAY_US then merge(number, ticket, part) end
  end)

  local left = life > 0 and stored[index] and redis.call('PTTL', key) or 0
  if life == 0 or left == -1 then
    redis.call('SET', key, table.concat(parts))
  else
    redis.call('SET', key, table.concat(parts), 'PX', math.max(life, left))
  end
  if life == 0 then kept[#kept + 1], kept[#kept + 2] = math.floor(now_us / 1000), name end
end
if #kept > 0 then redis.call('ZADD', KEYS[1], 'GT', unpack(kept)) end
return 0
