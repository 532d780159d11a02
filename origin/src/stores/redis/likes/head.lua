-- Reading and writing heads. A head is one string, so that a batch reads all of its heads in one command and writes them
-- in another. `head.rs` describes its fields.

local call, tonumber, unpack, KEYS, ARGV = redis.call, tonumber, unpack, KEYS, ARGV
local byte, sub, pack_fields, unpack_fields = string.byte, string.sub, struct.pack, struct.unpack
local FIELDS, REACTION = '>Bi8I6I6BsBc0Bc0', '>Bi8'

local function decode(stored)
  if not stored then
    return { loaded = false, likes = 0, rev = 0, forced = 0, spilled = false, first = '', token = '', cursor = '', reactions = '', missing = true }
  end
  local loaded, likes, rev, forced, spilled, first, token, cursor, rest = unpack_fields(FIELDS, stored)
  return {
    loaded = loaded == 1, likes = likes, rev = rev, forced = forced, spilled = spilled == 1, first = first,
    token = token, cursor = cursor, reactions = sub(stored, rest),
  }
end

local function encode(head)
  local loaded, spilled, token, cursor = head.loaded and 1 or 0, head.spilled and 1 or 0, head.token, head.cursor
  return pack_fields(FIELDS, loaded, head.likes, head.rev, head.forced, spilled, head.first, #token, token, #cursor, cursor) .. head.reactions
end

-- The heads by their keys. One that is missing is as a new one.
local function read_heads(keys)
  local heads = {}
  for index, stored in ipairs(call('MGET', unpack(keys))) do heads[keys[index]] = decode(stored) end
  return heads
end

-- Stores those that are marked as changed. One that has had members no longer expires.
local function write_heads(heads)
  local lasting, count = {}, 0
  for key, head in pairs(heads) do
    if head.changed and head.rev > 0 then
      lasting[count + 1], lasting[count + 2], count = key, encode(head), count + 2
    elseif head.changed and head.life_ms then
      call('SET', key, encode(head), 'PX', head.life_ms)
    elseif head.changed then
      call('SET', key, encode(head), 'KEEPTTL')
    end
  end
  if count > 0 then call('MSET', unpack(lasting)) end
end

-- Begins or joins the load of a head, and returns its fence.
local function open(head, new_token, life_ms)
  if head.token == '' then head.token, head.life_ms, head.changed = new_token, life_ms, true end
  return { head.token, head.cursor }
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

