-- A lane's changed set and its resident set hold lists of names, one to a line. In the long tail, a member for each name
-- would cost Redis and its replica more than the likes themselves do.

local NAMES_PER_LIST = 25
-- Lists repeat names, so beyond this many members each name is added by itself. The set then grows only with subjects.
local MOST_CHANGED_LISTS = 256

local function lists_of(names)
  local lists = {}
  for first = 1, #names, NAMES_PER_LIST do
    lists[#lists + 1] = table.concat(names, '\n', first, math.min(first + NAMES_PER_LIST - 1, #names))
  end
  return lists
end

local function note_changed(changed, names)
  local has_room = #names > 1 and redis.call('SCARD', changed) < MOST_CHANGED_LISTS
  redis.call('SADD', changed, unpack(has_room and lists_of(names) or names))
end

-- `residents.rs` describes the kinds.
local function note_residents(resident, kind, names, used_ms)
  for _, list in ipairs(lists_of(names)) do redis.call('ZADD', resident, used_ms, kind .. '\n' .. list) end
end

