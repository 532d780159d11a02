-- Reading and writing heads. A head is one string, so that a batch reads all of its heads in one command and writes them
-- in another. `head.rs` describes its fields.

local call, tonumber, unpack, KEYS, ARGV = redis.call, tonumber, unpack, KEYS, ARGV
local byte, find, sub, pack_fields, unpack_fields = string.byte, string.find, string.sub, struct.pack, struct.unpack
local FIELDS, REACTION = '>Bi8I6I6I6bsBc0Bc0', '>Bi8'
local MOST_IN_HEAD, SPILLED = 8, -1
local NEW_HEAD = pack_fields(FIELDS, 0, 0, 0, 0, 0, MOST_IN_HEAD, '', 0, '', 0, '')

-- The heads as strings by their keys, with false for one that is missing; and the keys and strings that wait for MSET.
local stored_heads, unwritten = {}, {}

local function fetch_heads(first_key, last_key)
  for index, stored in ipairs(call('MGET', unpack(KEYS, first_key, last_key))) do
    stored_heads[KEYS[first_key + index - 1]] = stored
  end
end

-- Every head is decoded into the same table, since making one each would be most of a script's garbage. So a head is
-- good only until the next is read. One that is missing is as a new one.
local current = {}
local function read_head(key)
  local head, stored, loaded, rest = current, stored_heads[key] or NEW_HEAD
  loaded, head.likes, head.rev, head.forced, head.used, head.room, head.first, head.token, head.cursor, rest =
    unpack_fields(FIELDS, stored)
  head.key, head.loaded, head.reactions = key, loaded == 1, sub(stored, rest)
  return head
end

local function encode(head)
  local loaded, token, cursor = head.loaded and 1 or 0, head.token, head.cursor
  return pack_fields(
    FIELDS, loaded, head.likes, head.rev, head.forced, head.used, head.room, head.first, #token, token, #cursor, cursor
  ) .. head.reactions
end

-- Stores a head that has changed, at the latest with write_heads. One that has had members no longer expires.
local function keep(head)
  local stored, count = encode(head), #unwritten
  stored_heads[head.key] = stored
  if head.rev > 0 then
    unwritten[count + 1], unwritten[count + 2] = head.key, stored
  else
    call('SET', head.key, stored, 'PX', math.max(call('PTTL', head.key), 1))
  end
end

local function write_heads()
  if #unwritten > 0 then call('MSET', unpack(unwritten)) end
end

-- Begins or joins the load of a head, and returns its fence: the token, a space and the cursor.
local opened_head
local function open(key, new_token, life_ms)
  if stored_heads[key] then
    local head = read_head(key)
    if head.token == '' then
      head.token = new_token
      keep(head)
    end
    return head.token .. ' ' .. head.cursor
  end
  opened_head = opened_head or pack_fields(FIELDS, 0, 0, 0, 0, 0, MOST_IN_HEAD, '', #new_token, new_token, 0, '')
  stored_heads[key] = opened_head
  -- A fence that is lost only fails its load, so neither the replica nor the disk needs it.
  redis.set_repl(redis.REPL_NONE)
  call('SET', key, opened_head, 'PX', life_ms)
  redis.set_repl(redis.REPL_ALL)
  return new_token .. ' '
end

local function is_loaded(key)
  return stored_heads[key] and byte(stored_heads[key]) == 1
end

local function add_to_reaction(head, wanted, amount)
  local reactions = head.reactions
  for at = 1, #reactions, 9 do
    local reaction, sum, rest = unpack_fields(REACTION, reactions, at)
    if reaction == wanted then
      head.reactions = sub(reactions, 1, at - 1) .. pack_fields(REACTION, wanted, sum + amount) .. sub(reactions, rest)
      return
    end
  end
  head.reactions = reactions .. pack_fields(REACTION, wanted, amount)
end

