-- Renews or ends leases, each only if it is still the caller's: an invalidation revokes it, and a flush outdates it.
-- KEYS: generation, then an item and its lease for each. ARGV: the token, then for each a value and a lifetime.
-- With a value, it fills the item and ends the lease. With a lifetime alone, it renews. With neither, it gives up.
-- Returns for each whether the lease was held.

local generation, held = generation_of(KEYS[1]), {}
for index = 1, (#KEYS - 1) / 2 do
  local lease, value, life = KEYS[1 + 2 * index], ARGV[2 * index], ARGV[1 + 2 * index]
  held[index] = 0
  if redis.call('GET', lease) == generation .. ARGV[1] then
    held[index] = 1
    if value == '' and life ~= '0' then
      redis.call('PEXPIRE', lease, life)
    else
      if value ~= '' then redis.call('SET', KEYS[2 * index], generation .. value, 'PX', life) end
      redis.call('DEL', lease)
    end
  end
end
return held
