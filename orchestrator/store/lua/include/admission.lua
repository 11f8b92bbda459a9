--include post
--include batches
-- A run starts when it is first on its thread and its lane has a free place.
-- A lane is a batch, or else a user at one priority.
local max_active_runs

local function has_place(lane)
  max_active_runs = max_active_runs or tonumber(call('HGET', P .. 'cluster', 'max_active_runs') or 10000)
  return call('SCARD', P .. 'admitted:' .. lane) < max_active_runs
end

local function start(run, lane)
  call('SADD', P .. 'admitted:' .. lane, run)
  post('starts', run, '["start","' .. run .. '"]')
end

local function request_cancel(run, message)
  local status = call('HGET', P .. 'run:' .. run, 'status')
  if not status or has_ended(status) then return end
  call('HSET', P .. 'run:' .. run, 'cancelling', 1)
  post('inbox', run, message)
end

local function next_in_backlog(lane)
  while true do
    local waiting = call('LPOP', P .. 'backlog:' .. lane)
    local status = waiting and call('HGET', P .. 'run:' .. waiting, 'status')
    if not waiting or (status and not has_ended(status)) then return waiting end
  end
end

local function cancel_row(run) request_cancel(run, '["cancel","' .. run .. '","Its batch was cancelled."]') end

-- Resuming and cancelling pass through the window too, so neither has more than a window of runs in motion.
local function fill_window(batch)
  local lane = 'batch:' .. batch
  local key, admitted = P .. lane, P .. 'admitted:' .. lane
  local window, held, cancelling, busy_since = unpack(call('HMGET', key, 'window', 'held', 'cancelling', 'busy_since'))
  for _ = 1, (cancelling or not held) and window - call('SCARD', admitted) or 0 do
    local unfunded = call('SPOP', P .. 'batch-unfunded:' .. batch)
    local run = unfunded or (cancelling and call('SPOP', P .. 'batch-waiting:' .. batch)) or next_in_backlog(lane)
    if not run then break end
    if cancelling or unfunded then call('SADD', admitted, run) else start(run, lane) end
    if cancelling then
      cancel_row(run)
    elseif unfunded then
      post('inbox', run, '["resume","' .. run .. '","' .. batch .. '"]')
    end
  end
  if call('EXISTS', admitted) == 1 then
    if not busy_since then call('HSET', key, 'busy_since', now()) end
    return
  end
  if busy_since then call('HINCRBY', key, 'busy', now() - busy_since) end
  call('HDEL', key, 'busy_since', 'cancelling')
  call('PUBLISH', P .. 'changed', batch)
end

local function admit(run, lane)
  local batch = batch_of(lane)
  if not batch and has_place(lane) then return start(run, lane) end
  call('RPUSH', P .. 'backlog:' .. lane, run)
  if batch then fill_window(batch) end
end

local function free_place(run, lane, batch)
  call('SREM', P .. 'admitted:' .. lane, run)
  if batch then return fill_window(batch) end
  while call('EXISTS', P .. 'backlog:' .. lane) == 1 and has_place(lane) do
    local waiting = next_in_backlog(lane)
    if waiting then start(waiting, lane) end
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
  local batch = batch_of(lane)
  if batch then account(batch, run, old, status) end
  if status ~= 'running' and status ~= 'queued' then
    free_place(run, lane, batch)
  elseif batch and is_stopped(old) then
    if status == 'running' then call('SADD', P .. 'admitted:' .. lane, run) end -- where a cancel finds it
    fill_window(batch)
  end
  if has_ended(status) then leave_thread(run, thread) end
end
