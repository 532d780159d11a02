-- Helpers for the scripts that change members.
--
-- A head is a hash:
--   token   made with the head; a load that began before a wipe or a sweep holds another
--   cursor  how far a load has come
--   loaded  all of MySQL's rows have been merged in
--   likes   how many of the members that are present like the subject
--   rev     counts the changes to the members; a head without it has none, and expires
--   forced  when a write was last accepted without loading, because MySQL was away, or the head was unloaded
--
-- A stamp is version * 2, plus 1 for an unlike. It is stored as the string that came in, since Lua would print it
-- rounded.

local call, byte, tonumber, unpack, KEYS, ARGV = redis.call, string.byte, tonumber, unpack, KEYS, ARGV

-- A group is one subject's changes. KEYS: its head, then a members key for each run.
-- ARGV: its name, `extras` values, the numbers of runs and of changes, then each run's size, users and stamps.
-- No user is in one run twice.
local function read_groups(key, arg, extras)
  local groups = {}
  while arg <= #ARGV do
    local runs, size = tonumber(ARGV[arg + extras + 1]), tonumber(ARGV[arg + extras + 2])
    groups[#groups + 1] = { key = key, name = arg, runs = runs, size = size, first = arg + extras + 3 }
    key, arg = key + 1 + runs, arg + extras + 3 + runs + 2 * size
  end
  return groups
end

-- Merges by the one rule: the higher stamp wins. It never raises a version itself, so a delayed call cannot undo a
-- newer one. Returns the lane's likes, followed by the position and old stamp of each member that was there.
local function merge_group(group, resident, used_ms)
  local head = KEYS[group.key]
  local state = call('HMGET', head, 'likes', 'rev')
  local likes, reply, arg, position = tonumber(state[1] or 0), { 0 }, group.first, 0
  for key = group.key + 1, group.key + group.runs do
    local size = tonumber(ARGV[arg])
    -- In a small batch most runs are one new member, which then costs one command.
    if size == 1 and call('HSETNX', KEYS[key], ARGV[arg + 1], ARGV[arg + 2]) == 1 then
      likes = likes + 1 - byte(ARGV[arg + 2], -1) % 2
    else
      local stored = call('HMGET', KEYS[key], unpack(ARGV, arg + 1, arg + size))
      local writes, written = {}, 0
      for i = 1, size do
        local stamp, old = ARGV[arg + size + i], stored[i]
        if old then
          old = tonumber(old)
          local length = #reply
          reply[length + 1], reply[length + 2] = position + i - 1, old
        end
        if not old or tonumber(stamp) > old then
          writes[written + 1], writes[written + 2] = ARGV[arg + i], stamp
          written = written + 2
          likes = likes - byte(stamp, -1) % 2 + (old and old % 2 or 1)
        end
      end
      if written > 0 then call('HSET', KEYS[key], unpack(writes)) end
    end
    arg, position = arg + 1 + 2 * size, position + size
  end
  call('HSET', head, 'likes', likes, 'rev', (state[2] or 0) + 1)
  if not state[2] then call('PERSIST', head) end
  call('ZADD', resident, 'GT', used_ms, ARGV[group.name])
  reply[1] = likes
  return reply
end
