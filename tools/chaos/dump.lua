-- Every head and members key of one node, in one step, so that no sweep comes between them.
-- ARGV: the prefix. Returns for each its name, its slot and its fields, which for a head are
-- `loaded`, `likes`, and then its own members.

local hashes = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':2:{*}:[hm]*:posts:*')) do
  local fields
  if string.find(key, '}:h:', 1, true) then
    local loaded, likes, _, _, _, _, first = struct.unpack('>Bi8I6I6I6bs', redis.call('GET', key))
    fields = { 'loaded', loaded, 'likes', likes }
    for user, register in string.gmatch(first, '\2([^\3]+)\3(%d+)') do
      fields[#fields + 1], fields[#fields + 2] = user, register
    end
  else
    fields = redis.call('HGETALL', key)
  end
  hashes[#hashes + 1] = { key, redis.call('CLUSTER', 'KEYSLOT', key), fields }
end
return hashes
