-- A batch's accounts: its runs by status, its failures by cause, and whether its lane is held.
local function batch_of(lane)
  local batch = string.match(lane, '^batch:(.+)')
  return batch and call('EXISTS', P .. lane) == 1 and batch -- an imported run comes without its batch
end

local function hold(batch, kind, reason) call('HSET', P .. 'batch:' .. batch, 'held', kind, 'reason', reason) end

-- Without `kind`, whatever held it.
local function release(batch, kind)
  local key = P .. 'batch:' .. batch
  if not kind or call('HGET', key, 'held') == kind then call('HDEL', key, 'held', 'reason') end
end

local function progress_of(run) return cjson.decode(call('HGET', P .. 'run:' .. run, 'progress') or '{}') end

-- Messages that differ only in quoted values, ids and numbers have one cause.
local function cause_of(failure)
  local text = ' ' .. string.sub(failure.message, 1, 300)
  text = string.gsub(text, '%b""', '_')
  text = string.gsub(text, "(%W)%b''", '%1_')
  text = string.gsub(text, '[%w%-]+', function(word) return string.find(word, '%d') and '_' end)
  return string.sub(redis.sha1hex(failure.kind .. ' ' .. (failure.node or '') .. string.sub(text, 1, 120)), 1, 12)
end

local function failed_entry(cause, row, run) return string.format('%s %010d %s', cause, row, run) end

local function note_failure(batch, run, row)
  local key, failure = P .. 'batch:' .. batch, progress_of(run).failure
  local cause, way = cause_of(failure), failure.kind .. (failure.node and " in '" .. failure.node .. "'" or '')
  call('HSET', P .. 'run:' .. run, 'cause', cause)
  call('ZADD', P .. 'batch-failed:' .. batch, 0, failed_entry(cause, row, run))
  call('ZINCRBY', P .. 'batch-causes:' .. batch, 1, cause)
  local last_way, streak, most, held = unpack(call('HMGET', key, 'way', 'streak', 'pause_after', 'held'))
  streak = way == last_way and streak + 1 or 1
  call('HSET', key, 'way', way, 'streak', streak)
  if not held and most ~= '0' and streak >= tonumber(most) then
    hold(batch, 'failures', streak .. ' runs in a row failed with ' .. way .. ': ' .. failure.message)
  end
end

local function forget_failure(batch, run, row)
  local cause, causes = call('HGET', P .. 'run:' .. run, 'cause'), P .. 'batch-causes:' .. batch
  call('ZREM', P .. 'batch-failed:' .. batch, failed_entry(cause, row, run))
  if tonumber(call('ZINCRBY', causes, -1, cause)) <= 0 then call('ZREM', causes, cause) end
end

local function note_stop(batch, run, status)
  local reason = status == 'paused' and progress_of(run).reason
  if reason and string.find(reason, '^The budget') then
    call('SADD', P .. 'batch-unfunded:' .. batch, run)
    if call('HGET', P .. 'batch:' .. batch, 'held') ~= 'request' then hold(batch, 'budget', reason) end
  else
    call('SADD', P .. 'batch-waiting:' .. batch, run)
  end
end

local function is_stopped(status) return status == 'paused' or status == 'interrupted' end

-- `old` may equal `status`, if the run moved and stopped again within one commit.
local function account(batch, run, old, status)
  local key, row = P .. 'batch:' .. batch, call('ZSCORE', P .. 'batch-rows:' .. batch, run)
  if not row then return end
  if is_stopped(old) then
    local unfunded = P .. 'batch-unfunded:' .. batch
    call('SREM', P .. 'batch-waiting:' .. batch, run)
    local was_last = call('SREM', unfunded, run) == 1 and call('EXISTS', unfunded) == 0
    if was_last and status ~= 'cancelled' then release(batch, 'budget') end
  end
  if is_stopped(status) then note_stop(batch, run, status) end
  if old == status then return end
  call('HINCRBY', key, old, -1)
  call('HINCRBY', key, status, 1)
  if old == 'failed' then forget_failure(batch, run, row) end
  if status == 'failed' then note_failure(batch, run, row) end
  if status == 'succeeded' or status == 'failed' then call('HINCRBY', key, 'completions', 1) end
  if status == 'succeeded' or status == 'interrupted' then
    -- Bad rows often fail sooner than good ones succeed, so one good run disproves a streak.
    if call('HDEL', key, 'way') == 1 then release(batch, 'failures') end
  end
end

-- Before a run is deleted. Its row stays, so that it is not submitted again, until the batch has no run left.
local function forget_row(run)
  local lane, status = unpack(call('HMGET', P .. 'run:' .. run, 'lane', 'status'))
  local batch = lane and batch_of(lane)
  local row = batch and call('ZSCORE', P .. 'batch-rows:' .. batch, run)
  if not row then return end
  local rows = P .. 'batch-rows:' .. batch
  account(batch, run, status, 'deleted')
  call('ZREM', rows, run)
  call('ZADD', rows, row, 'deleted ' .. row)
  if tonumber(call('HGET', P .. lane, 'deleted')) == call('ZCARD', rows) then
    call('UNLINK', P .. lane, rows, P .. 'backlog:' .. lane, P .. 'spend:' .. lane)
    call('ZREM', P .. 'batches', batch)
  end
end
