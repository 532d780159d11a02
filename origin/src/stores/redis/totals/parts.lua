-- A total is a list of parts, as `model/parts.rs` describes. Only their heads are read here.

local HEAD, OUTDATED, LEDGER = '>I2I8I2', 0xfffe, 0xffff

-- Calls `visit` with each part's number, ticket and bytes.
local function each_part(total, visit)
  local at = 1
  while at + 11 <= #total do
    local number, ticket, length, body = struct.unpack(HEAD, total, at)
    visit(number, ticket, string.sub(total, at, body + length - 1))
    at = body + length
  end
end

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]

-- A ticket of the home lane that is above those in a total, even if its clock has been set back.
local function next_ticket(tickets)
  return math.max(now_us, (tickets[OUTDATED] or 0) + 1, (tickets[LEDGER] or 0) + 1)
end

