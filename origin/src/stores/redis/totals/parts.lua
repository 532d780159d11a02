-- A total is a list of parts in the order of their numbers, as `model/parts.rs` describes. Only their heads are read here.

local HEAD, OUTDATED, LEDGER = '>I2I8I3', 0xfffe, 0xffff
local read_head, sub, KEYS, ARGV = struct.unpack, string.sub, KEYS, ARGV

-- The number and the ticket of the part at a position, and where the next begins. Nothing at the end.
local function part_at(total, at)
  if at + 12 > #total then return nil end
  local number, ticket, length, body = read_head(HEAD, total, at)
  return number, ticket, body + length
end

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]

-- A ticket of the home lane that is above those in a total, even if its clock has been set back.
local function next_ticket(total)
  local highest, number, ticket, at = now_us, part_at(total, 1)
  while number do
    if number >= OUTDATED then highest = math.max(highest, ticket + 1) end
    number, ticket, at = part_at(total, at)
  end
  return highest
end

