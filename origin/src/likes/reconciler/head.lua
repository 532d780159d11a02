-- Reads a loaded head, or sets its count. KEYS: the head. ARGV, to set: the version that was read, the right count.
-- Returns {version, count}, or nil if it is not loaded. The version changes with every change to the members.

local state = redis.call('HMGET', KEYS[1], 'loaded', 'token', 'rev', 'likes')
if not state[1] then return nil end
local version = (state[2] or '') .. ':' .. (state[3] or '')
if ARGV[1] == version then redis.call('HSET', KEYS[1], 'likes', ARGV[2]) end
return { version, tonumber(state[4] or 0) }
