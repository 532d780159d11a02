-- Helpers for the scripts that change members.
--
-- A member's register is its stamp: version * 2, plus 1 for an unlike. A like that is not plain has its stamp in 16
-- digits, then reaction * 256 + amount - 1, then 0. So the last digit is odd exactly for an unlike. It is stored as the
-- string that came in, since Lua would print it rounded.

-- A slice's first members are in its head, since most slices never have more, and a key costs more than they do.
-- Once one has not fitted, the slice has spilled, and every new member goes to its shard's key.
local MOST_IN_HEAD, NONE = 8, {}

-- The registers in a head by user, and how many they are.
local function members_in(head)
  local members, count = {}, 0
  for user, register in string.gmatch(head.first, '\2([^\3]+)\3(%d+)') do members[user], count = register, count + 1 end
  return members, count
end

-- Replaces the register of a member in the head. With `old` nil it adds the member, and with `new` nil it removes it.
local function put_in_head(head, user, old, new)
  local first, entry = head.first, new and '\2' .. user .. '\3' .. new or ''
  if old then
    local from, to = string.find(first, '\2' .. user .. '\3' .. old, 1, true)
    head.first = sub(first, 1, from - 1) .. entry .. sub(first, to + 1)
  else
    head.first = first .. entry
  end
end

-- A group is one subject's changes. KEYS: its head, then a members key for each run.
-- ARGV: its name, `extras` values, the numbers of runs and of changes, then each run's size, users and registers.
-- No user is in one run twice. Returns the groups, and their heads by key.
local function read_groups(key, arg, extras)
  local groups, head_keys, last = {}, {}, #ARGV
  while arg <= last do
    local index, runs, size = #groups + 1, tonumber(ARGV[arg + extras + 1]), tonumber(ARGV[arg + extras + 2])
    groups[index], head_keys[index] = { key = key, name = arg, runs = runs, size = size, first = arg + extras + 3 }, KEYS[key]
    key, arg = key + 1 + runs, arg + extras + 3 + runs + 2 * size
  end
  return groups, read_heads(head_keys)
end

-- Stores the heads, and puts the subjects that merge_group has met in the resident set.
local merged_names = {}
local function finish(heads, resident, used_ms)
  write_heads(heads)
  local scored = {}
  for index, name in ipairs(merged_names) do scored[2 * index - 1], scored[2 * index] = used_ms, name end
  if #scored > 0 then call('ZADD', resident, 'GT', unpack(scored)) end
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
-- newer one. Appends to `reply` the position and old register of each member that was there.
local function merge_group(group, head, reply)
  local likes, arg, position, in_head, held = head.likes, group.first, 0, members_in(head)
  for key = group.key + 1, group.key + group.runs do
    local size = tonumber(ARGV[arg])
    -- In a small batch most runs are one new member, which then costs one command.
    if size == 1 and head.spilled and not in_head[ARGV[arg + 1]] and call('HSETNX', KEYS[key], ARGV[arg + 1], ARGV[arg + 2]) == 1 then
      likes = likes + 1 - byte(ARGV[arg + 2], -1) % 2
      if #ARGV[arg + 2] > 16 then count_reaction(head, ARGV[arg + 2], 1) end
    else
      local stored = head.spilled and call('HMGET', KEYS[key], unpack(ARGV, arg + 1, arg + size)) or NONE
      local writes, written = nil, 0
      for i = 1, size do
        local user, new = ARGV[arg + i], ARGV[arg + size + i]
        local old = in_head[user] or stored[i]
        if old then
          local length = #reply
          reply[length + 1], reply[length + 2] = position + i - 1, old
        end
        if not old or beats(new, old) then
          if in_head[user] or not head.spilled and held < MOST_IN_HEAD then
            put_in_head(head, user, old, new)
            in_head[user], held = new, old and held or held + 1
          else
            head.spilled, writes = true, writes or {}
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
  head.likes, head.rev, head.changed = likes, head.rev + 1, true
  merged_names[#merged_names + 1] = ARGV[group.name]
end

