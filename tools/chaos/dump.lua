-- Every head and members key of one node, in one step, so that no sweep comes between them.
-- ARGV: the prefix. Returns for each its name, its slot and its fields, which for a head are
-- `loaded` and `likes`.

local hashes = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':2:{*}:[hm]*:posts:*')) do
  local fields
  if string.find(key, '}:h:', 1, true) then
    local loaded, likes = struct.unpack('>Bi8', redis.call('GET', key))
    fields = { 'loaded', loaded, 'likes', likes }
  else
    fields = redis.call('HGETALL', key)
  end
  hashes[#hashes + 1] = { key, redis.call('CLUSTER', 'KEYSLOT', key), fields }
end
return hashes
