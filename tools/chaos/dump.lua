-- Every head and members key of one node, in one step, so that no sweep comes between them.
-- ARGV: the prefix. Returns for each its name, its slot and its fields.

local hashes = {}
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. ':2:{*}:[hm]*:posts:*')) do
  hashes[#hashes + 1] = { key, redis.call('CLUSTER', 'KEYSLOT', key), redis.call('HGETALL', key) }
end
return hashes
