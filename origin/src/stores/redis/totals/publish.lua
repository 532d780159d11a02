-- Merges parts into totals: of two with one number, the higher ticket wins.
-- KEYS: resident set, totals. ARGV: for each total its subject's name, the parts, and how long it must live at least.
-- A life of 0 means that the Ledger may lack what it says. It then has no TTL, so that it is not evicted, and joins the
-- resident set, so that the sweeper gives it one later.

-- What outdates the Ledger's part lives for twice as long, so a part that took longer to come may have missed that.
local MOST_DELAY_US = 5000000

local pieces = {}
local function merged(total, at, news)
  -- The stored parts from `kept` up to `at` have yet to be copied.
  local count, kept, from = 0, at, 1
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

local now_ms, lasting, newcomers = math.floor(now_us / 1000), {}, {}
for index, stored in ipairs(redis.call('MGET', unpack(KEYS, 2))) do
  local key, life, used_ms, at = KEYS[index + 1], tonumber(ARGV[3 * index]), used_ms_of(stored or '')
  local total = merged(stored or '', at, ARGV[3 * index - 1])
  if life == 0 or used_ms then
    if not used_ms then newcomers[#newcomers + 1] = ARGV[3 * index - 2] end
    lasting[#lasting + 1], lasting[#lasting + 2] = key, struct.pack(HEAD, USED, life == 0 and now_ms or used_ms, 0) .. total
  else
    redis.call('SET', key, total, 'PX', math.max(life, stored and redis.call('PTTL', key) or 0))
  end
end
if #lasting > 0 then redis.call('MSET', unpack(lasting)) end
note_residents(KEYS[1], 'total', newcomers, now_ms)
return 0
