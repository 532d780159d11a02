-- Sends requests made from a template, then waits for every reply before it ends wrk. Left alone,
-- wrk would hang up on requests in flight, and nobody would know which likes were acknowledged.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds, nanoseconds; } timespec;
  int clock_gettime(int clock, timespec *time);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_REALTIME, SIGINT = 0, 2

local time = ffi.new("timespec")
local function now_ms()
  ffi.C.clock_gettime(CLOCK_REALTIME, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanoseconds) / 1e6
end

local parts, values = {}, {}
local duration_ms, limit, connections, first_serial, mark, wanted_status
local verified, idle = false, 0

-- Globals, because `done` runs in another Lua state and can read nothing else.
sent, unwanted, failed_operations, started_ms, marked_ms, ended_ms = 0, 0, 0, 0, 0, 0

local function count(text, word)
  local found, at = 0, text:find(word, 1, true)
  while at do found, at = found + 1, text:find(word, at + 1, true) end
  return found
end

-- Sends on a schedule that all connections share, whether or not the server keeps up, and lets it refuse.
local function keep_pace(gap_ms)
  local due_ms
  delay = function()
    local now = now_ms()
    due_ms = (due_ms or now) + gap_ms
    return math.max(0, math.min(due_ms, (sent == 0 and now or started_ms) + duration_ms) - now)
  end
  response = function(status, headers, body)
    if status == 200 then
      failed_operations = failed_operations + count(body, '"error"')
    elseif status ~= 503 or not headers["retry-after"] then
      unwanted = unwanted + 1
    end
  end
end

function init(args)
  for part in (args[1] .. "§"):gmatch("(.-)§") do parts[#parts + 1] = part end
  for line in io.lines(args[2]) do values[#values + 1] = line end
  duration_ms, limit, connections = tonumber(args[3]), tonumber(args[4]), tonumber(args[5])
  first_serial, mark, wanted_status = tonumber(args[6]), tonumber(args[7]), tonumber(args[8])
  if args[9] then keep_pace(tonumber(args[9])) end
  -- Without this callback wrk skips headers and bodies, and still counts each status from 400 up.
  if wanted_status ~= 200 then
    response = function(status)
      if status ~= wanted_status then unwanted = unwanted + 1 end
    end
  end
end

local function fill(index)
  if #parts == 1 then return parts[1] end
  if #values > 0 then return table.concat(parts, values[index % #values + 1]) end
  -- An odd multiplier scatters the serial numbers over 32 bits and repeats none.
  return table.concat(parts, bit.tohex(tonumber((first_serial + index) * 2654435761ULL % 2 ^ 32)))
end

function request()
  -- wrk asks for one request only to parse it.
  if not verified then
    verified = true
    return fill(0)
  end
  local now = now_ms()
  if sent == 0 then started_ms = now end
  if sent == mark then marked_ms = now end
  if sent < limit and now - started_ms < duration_ms then
    sent = sent + 1
    return fill(sent - 1)
  end
  -- An empty request parks its connection.
  idle, ended_ms = idle + 1, now
  if idle == connections then ffi.C.kill(ffi.C.getpid(), SIGINT) end
  return ""
end

local worker
function setup(thread) worker = thread end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"sent":%d,"answered":%d,"broken":%d,"refused":%d,"unwanted":%d,"failedOperations":%d,' ..
    '"startedMs":%f,"markedMs":%f,"endedMs":%f,"p50Ms":%f,"p99Ms":%f}',
    worker:get("sent"), summary.requests, errors.connect + errors.read + errors.write + errors.timeout,
    errors.status, worker:get("unwanted"), worker:get("failed_operations"),
    worker:get("started_ms"), worker:get("marked_ms"), worker:get("ended_ms"),
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
