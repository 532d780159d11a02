-- Helpers for the scripts that change members.
--
-- A member's register is its stamp: version * 2, plus 1 for an unlike. A like that is not plain has its stamp in 16
-- digits, then reaction * 256 + amount - 1, then 0. So the last digit is odd exactly for an unlike. It is stored as the
-- string that came in, since Lua would print it rounded.

-- A slice's first members are in its head, since most slices never have more, and a key costs more than they do.
-- Once one has not fitted, the slice has spilled, and every new member goes to its shard's key.
local NONE = {}

-- A member's register, if the head holds it. The first search nearly always fails, and makes no string.
local function in_head(head, user)
  if not find(head.first, user, 1, true) then return nil end
  local _, last = find(head.first, '\2' .. user .. '\3', 1, true)
  return last and string.match(head.first, '%d+', last)
end

-- Replaces the register of a member in the head. With `old` nil it adds the member, and with `new` nil it removes it.
local function put_in_head(head, user, old, new)
  local first = head.first
  if old then
    local from, to = find(first, '\2' .. user .. '\3' .. old, 1, true)
    head.first = sub(first, 1, from - 1) .. (new and '\2' .. user .. '\3' .. new or '') .. sub(first, to + 1)
    if not new and head.room ~= SPILLED then head.room = head.room + 1 end
  else
    head.first, head.room = first .. '\2' .. user .. '\3' .. new, head.room - 1
  end
end

-- A group is one subject's changes. KEYS: every group's head, and then a members key for each run. ARGV: the number of
-- groups, and for each its name, `extras` values, the numbers of runs and of changes, then each run's size, users and
-- registers. No user is in one run twice.
-- Returns a function that starts a loop over the groups. As with heads, one table serves for them all.
local function read_groups(first_key, first_arg, extras)
  local count, group = tonumber(ARGV[first_arg]), {}
  fetch_heads(first_key, first_key + count - 1)
  return function()
    local index, key, arg = 0, first_key + count, first_arg + 1
    return function()
      if index == count then return nil end
      local runs, size = tonumber(ARGV[arg + extras + 1]), tonumber(ARGV[arg + extras + 2])
      group.head, group.name, group.runs, group.size = KEYS[first_key + index], arg, runs, size
      group.first_key, group.first_arg = key, arg + extras + 3
      index, key, arg = index + 1, key + runs, group.first_arg + runs + 2 * size
      return index, group
    end
  end
end

-- Stores the heads, and puts those that have got their first members in the resident set.
local newcomers = {}
local function finish(resident, used_ms)
  write_heads()
  note_residents(resident, 'head', newcomers, used_ms)
end

local function value_of(register)
  return tonumber(sub(register, 17, -2)) or 0
end

local function beats(new, old)
  if #new <= 16 and #old <= 16 then return tonumber(new) > tonumber(old) end
  local new_stamp, old_stamp = tonumber(sub(new, 1, 16)), tonumber(sub(old, 1, 16))
  return new_stamp > old_stamp or new_stamp == old_stamp and value_of(new) > value_of(old)
end

-- Adds a like that is not plain to the head's reactions, or with a sign of -1 takes it off.
local function count_reaction(head, register, sign)
  local value = value_of(register)
  add_to_reaction(head, 0, -sign)
  add_to_reaction(head, math.floor(value / 256), sign * (value % 256 + 1))
end

-- Merges by the one rule: the higher register wins. It never raises a version itself, so a delayed call cannot undo a
-- newer one. Returns the position and old register of each member that was there, or nil if none was. Those members are
-- added to the list `known`, if there is one, and so is every user of a slice that is not loaded.
local function merge_group(group, head, used_ms, known)
  local likes, arg, position, met = head.likes, group.first_arg, 0, nil
  for key = group.first_key, group.first_key + group.runs - 1 do
    local size, spilled = tonumber(ARGV[arg]), head.room == SPILLED
    if known and not head.loaded then
      for i = 1, size do known[#known + 1] = ARGV[arg + i] end
    end
    -- In a small batch most runs are one new member, which then costs one command.
    if size == 1 and spilled and not in_head(head, ARGV[arg + 1]) and call('HSETNX', KEYS[key], ARGV[arg + 1], ARGV[arg + 2]) == 1 then
      likes = likes + 1 - byte(ARGV[arg + 2], -1) % 2
      if #ARGV[arg + 2] > 16 then count_reaction(head, ARGV[arg + 2], 1) end
    else
      local stored = spilled and call('HMGET', KEYS[key], unpack(ARGV, arg + 1, arg + size)) or NONE
      local writes, written = nil, 0
      for i = 1, size do
        local user, new = ARGV[arg + i], ARGV[arg + size + i]
        local held = not stored[i] and in_head(head, user)
        local old = held or stored[i]
        if old then
          met = met or {}
          local length = #met
          met[length + 1], met[length + 2] = position + i - 1, old
          if known and head.loaded then known[#known + 1] = user end
        end
        if not old or beats(new, old) then
          if held or head.room > 0 then
            put_in_head(head, user, old, new)
          else
            head.room, writes = SPILLED, writes or {}
            writes[written + 1], writes[written + 2] = user, new
            written = written + 2
          end
          likes = likes - byte(new, -1) % 2 + (old and byte(old, -1) % 2 or 1)
          if #new > 16 then count_reaction(head, new, 1) end
          if old and #old > 16 then count_reaction(head, old, -1) end
        end
      end
      if writes then call('HSET', KEYS[key], unpack(writes)) end
    end
    arg, position = arg + 1 + 2 * size, position + size
  end
  if head.rev == 0 then newcomers[#newcomers + 1] = ARGV[group.name] end
  head.likes, head.rev = likes, head.rev + 1
  if used_ms > head.used then head.used = used_ms end
  return met
end

