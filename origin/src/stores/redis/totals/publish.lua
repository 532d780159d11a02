-- Merges parts into totals: of two with one number, the higher ticket wins.
-- KEYS: resident set, totals. ARGV: for each total its subject's name, the parts, and how long it must live at least.
-- A life of 0 means that the Ledger may lack what it says. It then has no TTL, so that it is not evicted, and joins the
-- resident set, so that the sweeper gives it one later.

-- What outdates the Ledger's part lives for twice as long, so a part that took longer to come may have missed that.
local MOST_DELAY_US = 5000000

local pieces = {}
local function merged(total, news)
  -- The stored parts from `kept` up to `at` have yet to be copied.
  local count, kept, at, from = 0, 1, 1, 1
  local old, old_ticket, after = part_at(total, at)
  local number, ticket, to = part_at(news, from)
  while number do
    local part = sub(news, from, to - 1)
    if number == OUTDATED and ticket == 0 then
      ticket = next_ticket(total)
      part = struct.pack(HEAD, OUTDATED, ticket, 0)
    end
    while old and old < number do at, old, old_ticket, after = after, part_at(total, after) end
    if (old ~= number or ticket >= old_ticket) and (number ~= LEDGER or now_us - ticket < MOST_DELAY_US) then
      pieces[count + 1], pieces[count + 2], count = sub(total, kept, at - 1), part, count + 2
      kept = old == number and after or at
    end
    from, number, ticket, to = to, part_at(news, to)
  end
  pieces[count + 1] = sub(total, kept)
  return table.concat(pieces, '', 1, count + 1)
end

local used_ms, lasting, residents = string.format('%d', now_us / 1000), {}, {}
for index, stored in ipairs(redis.call('MGET', unpack(KEYS, 2))) do
  local key, life, total = KEYS[index + 1], tonumber(ARGV[3 * index]), merged(stored or '', ARGV[3 * index - 1])
  local left = life > 0 and stored and redis.call('PTTL', key) or 0
  if life == 0 or left == -1 then
    lasting[#lasting + 1], lasting[#lasting + 2] = key, total
  else
    redis.call('SET', key, total, 'PX', math.max(life, left))
  end
  if life == 0 then residents[#residents + 1], residents[#residents + 2] = used_ms, ARGV[3 * index - 2] end
end
if #lasting > 0 then redis.call('MSET', unpack(lasting)) end
if #residents > 0 then redis.call('ZADD', KEYS[1], 'GT', unpack(residents)) end
return 0
