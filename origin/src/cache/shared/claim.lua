-- Reads items, and for each that is missing tries to take the lease on loading it. Since both happen in one step,
-- whoever wins a lease knows that the cache is still empty.
-- KEYS: generation, filter state, filter bits, then an item and its lease for each.
-- ARGV: a token, the lease's length, then two hashes for each.
-- Returns for each the value; 1 for "load it"; 2 for "another is loading it"; 3 for "the filter has never seen it".

local generation, replies = generation_of(KEYS[1]), {}
for index = 1, (#KEYS - 3) / 2 do
  local value = redis.call('GET', KEYS[2 + 2 * index])
  if value and string.sub(value, 1, 16) == generation then
    replies[index] = string.sub(value, 17)
  elseif filter_excludes(KEYS[2], KEYS[3], ARGV[1 + 2 * index], ARGV[2 + 2 * index]) then
    replies[index] = 3
  else
    local lease = KEYS[3 + 2 * index]
    -- A lease from before a flush can no longer fill, so nobody need wait for it.
    local is_held = string.sub(redis.call('GET', lease) or '', 1, 16) == generation
    if not is_held then redis.call('SET', lease, generation .. ARGV[1], 'PX', ARGV[2]) end
    replies[index] = is_held and 2 or 1
  end
end
return replies
