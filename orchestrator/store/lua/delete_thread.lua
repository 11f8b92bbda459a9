#!lua flags=allow-oom
-- One bounded step of deleting a thread. Its earlier runs go first and its state last, so that it is whole in between.
-- Request: thread, created (so that a late replay spares a new thread of that name), idle_ms (or false).
-- Reply: {'done'}, {'more'}, {'recent'}, or {'busy' | 'forking' | 'settling', run}.
--include batches
local RUNS_PER_STEP, TASKS_PER_STEP, ENTRIES_IN_FLIGHT = 200, 5000, 64
local thread = request.thread
local index = P .. 'runs:thread:' .. thread
local created, tip, user = unpack(call('HMGET', P .. 'thread:' .. thread, 'created_at', 'last', 'user'))
if not created or (request.created and created ~= request.created) then return { 'done' } end

local in_turn = call('LINDEX', P .. 'turns:' .. thread, 0)
if in_turn then return { 'busy', in_turn } end

for _, fork in ipairs(call('ZRANGE', P .. 'runs:fork:' .. thread, 0, -1)) do
  local status, head = unpack(call('HMGET', P .. 'run:' .. fork, 'status', 'head'))
  if status and not has_ended(status) and (head or '') == '' then return { 'forking', fork } end
end

-- A run that has ended is still written to by an edit and by its plugins, and a coordinator would put it back.
local runs, in_flight = call('ZRANGE', index, 0, RUNS_PER_STEP - 1), {}
for _, entry in ipairs(runs[1] and call('XRANGE', P .. 'inbox:' .. string.sub(runs[1], -1), '-', '+', 'COUNT', ENTRIES_IN_FLIGHT) or {}) do
  for run in string.gmatch(entry[2][2], '%["edit","([%x-]+)"') do in_flight[run] = true end
  for run in string.gmatch(entry[2][2], '%["wake","([%x-]+)","hooks"') do in_flight[run] = true end
end
for _, run in ipairs(runs) do
  local progress = call('HGET', P .. 'run:' .. run, 'progress') or ''
  local hooks = string.find(progress, '"ticket":', 1, true) and cjson.decode(progress).hooks
  local retrying = request.idle_ms and call('ZSCORE', P .. 'timers', 'hooks ' .. run)
  if in_flight[run] or retrying or (hooks and hooks.ticket) then return { 'settling', run } end
end

if request.idle_ms then
  for _, run in ipairs({ tip or '', call('ZRANGE', index, -1, -1)[1] }) do
    local progress = call('HGET', P .. 'run:' .. run, 'progress')
    local updated = progress and cjson.decode(progress).updated_at
    if updated and updated * 1000 > now() - request.idle_ms then return { 'recent' } end
  end
end

local function delete_run(run)
  forget_row(run)
  local key = P .. 'run:' .. run
  local spec, status, idempotency_key = unpack(call('HMGET', key, 'spec', 'status', 'key'))
  local tasks = call('HKEYS', P .. 'work:' .. run)
  for _, task in ipairs(tasks) do call('UNLINK', P .. 'journal:' .. task) end
  for _, kind in ipairs(request.run_keys) do call('UNLINK', P .. kind .. ':' .. run) end
  if idempotency_key then call('HDEL', P .. 'idempotency', idempotency_key) end
  spec = spec and cjson.decode(spec) or {}
  local indexed = { status = status, graph = spec.graph, user = spec.user_id, batch = spec.batch_id }
  indexed.thread, indexed.fork = thread, spec.base and spec.base[1]
  for kind, value in pairs(indexed) do
    if value then call('ZREM', P .. 'runs:' .. kind .. ':' .. value, run) end
  end
  call('ZREM', P .. 'runs', run)
  call('ZREM', P .. 'timers', 'advance ' .. run, 'hooks ' .. run)
  return #tasks
end

local tasks = 0
for _, run in ipairs(runs) do
  if run ~= tip then tasks = tasks + delete_run(run) end
  if tasks > TASKS_PER_STEP then return { 'more' } end
end
if #runs == RUNS_PER_STEP then return { 'more' } end

if tip and tip ~= '' then delete_run(tip) end
for _, kind in ipairs(request.thread_keys) do call('UNLINK', P .. kind .. ':' .. thread) end
call('UNLINK', P .. 'runs:fork:' .. thread)
call('ZREM', P .. 'threads', thread)
call('ZREM', P .. 'threads:user:' .. (user or ''), thread)
return { 'done' }
