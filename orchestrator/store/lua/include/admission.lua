--include post
-- A run starts when it is first on its thread and its lane, a user at one priority, has a free place.
local max_active_runs

local function has_place(lane)
  max_active_runs = max_active_runs or tonumber(call('HGET', P .. 'cluster', 'max_active_runs') or 10000)
  return call('SCARD', P .. 'admitted:' .. lane) < max_active_runs
end

local function start(run, lane)
  call('SADD', P .. 'admitted:' .. lane, run)
  post('starts', run, '["start","' .. run .. '"]')
end

local function admit(run, lane)
  if has_place(lane) then start(run, lane) else call('RPUSH', P .. 'backlog:' .. lane, run) end
end

local function free_place(run, lane)
  call('SREM', P .. 'admitted:' .. lane, run)
  while call('EXISTS', P .. 'backlog:' .. lane) == 1 and has_place(lane) do
    local waiting = call('LPOP', P .. 'backlog:' .. lane)
    local status = call('HGET', P .. 'run:' .. waiting, 'status')
    if status and not has_ended(status) then start(waiting, lane) end
  end
end

local function leave_thread(run, thread)
  local turns = P .. 'turns:' .. thread
  local was_first = call('LINDEX', turns, 0) == run
  call('LREM', turns, 1, run)
  local following = was_first and call('LINDEX', turns, 0)
  if following then admit(following, call('HGET', P .. 'run:' .. following, 'lane')) end
end

local function set_status(run, status)
  local key = P .. 'run:' .. run
  local old, created, lane, thread = unpack(call('HMGET', key, 'status', 'created', 'lane', 'thread'))
  if not old then return end
  if old ~= status then
    call('HSET', key, 'status', status)
    call('ZREM', P .. 'runs:status:' .. old, run)
    call('ZADD', P .. 'runs:status:' .. status, created, run)
  end
  if status ~= 'running' and status ~= 'queued' then free_place(run, lane) end
  if has_ended(status) then leave_thread(run, thread) end
end

local function request_cancel(run, message)
  local status = call('HGET', P .. 'run:' .. run, 'status')
  if not status or has_ended(status) then return end
  call('HSET', P .. 'run:' .. run, 'cancelling', 1)
  post('inbox', run, message)
end
