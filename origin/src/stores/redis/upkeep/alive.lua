-- Notes that a lane is in use on this run of this node, unless the lane has come back from a disk since the last note.
-- KEYS: outbox state. ARGV: 1 to note it all the same, once it has been mended.
-- Returns nil, or for a lane from a disk how many milliseconds ago its last note was made.

local now, state = now_ms(), redis.call('HMGET', KEYS[1], 'node', 'alive_at')
local age = now - (state[2] or 0)
if age >= 0 and age < 250 then return nil end

local server = redis.call('INFO', 'server')
local node, uptime = string.match(server, 'run_id:(%w+)'), string.match(server, 'uptime_in_seconds:(%d+)')
-- After a failover or a move of its slot, a lane has a note from when this node was already running.
local is_from_disk = state[1] and state[1] ~= node and age >= (uptime - 1) * 1000
if is_from_disk and ARGV[1] ~= '1' then return math.max(age, 0) end
redis.call('HSET', KEYS[1], 'node', node, 'alive_at', now)
return nil
