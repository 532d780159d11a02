-- The usual way to count a like once in Redis. KEYS: the likers, the counts. ARGV: the user.
if redis.call("HSETNX", KEYS[1], ARGV[1], 1) == 1 then
  return redis.call("HINCRBY", KEYS[2], "post", 1)
end
return 0
