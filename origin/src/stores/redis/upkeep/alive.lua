-- Notes that a lane was in use at a time, and in which history of writes. KEYS: the lane's state. ARGV: the time of
-- the note that was read, the history, the new time. A node that has taken over since then, and was behind, has an
-- older note and keeps it.

if (redis.call('HGET', KEYS[1], 'alive_at') or '') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'history', ARGV[2], 'alive_at', ARGV[3])
end
return 0
