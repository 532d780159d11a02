-- A total is a list of parts in the order of their numbers, as `model/parts.rs` describes. Only their heads are read here.

local HEAD, HEAD_BYTES, USED, OUTDATED, LEDGER = '>I2I8I3', 13, 0xfffd, 0xfffe, 0xffff
local read_head, sub, KEYS, ARGV = struct.unpack, string.sub, KEYS, ARGV

-- The number and the ticket of the part at a position, and where the next begins. Nothing at the end.
local function part_at(total, at)
  if at + HEAD_BYTES - 1 > #total then return nil end
  local number, ticket, length, body = read_head(HEAD, total, at)
  return number, ticket, body + length
end

-- A total with no TTL starts with one more part, which says when it was last ahead of the Ledger. Returns that time or
-- nil, and where the other parts begin.
local function used_ms_of(total)
  local number, used_ms, at = part_at(total, 1)
  if number == USED then return used_ms, at end
  return nil, 1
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

