-- Drops items, revokes their leases, and adds their ids to the filter, since they may be new.
-- KEYS: filter state, filter bits, then an item and its lease for each. ARGV: two hashes for each.

for index = 1, (#KEYS - 2) / 2 do
  -- Setting before deleting makes this a write even when nothing is cached, which WAIT needs to prove anything.
  redis.call('SET', KEYS[2 + 2 * index], '')
  redis.call('UNLINK', KEYS[1 + 2 * index], KEYS[2 + 2 * index])
  filter_add(KEYS[1], KEYS[2], ARGV[2 * index - 1], ARGV[2 * index])
end
return 0
