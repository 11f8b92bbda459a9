--include post
--include speech
-- Every heartbeat and check leaves a pulse. A gap in it means that Redis was away, so silence proves nothing yet.
local function feel_pulse(time)
  local pulse, silent_since = unpack(call('HMGET', P .. 'cluster', 'pulse', 'resumed'))
  if time - (pulse or 0) > 1500 then silent_since = time + 1000 end
  call('HSET', P .. 'cluster', 'pulse', time, 'resumed', silent_since)
  return tonumber(silent_since)
end

local function is_subscribed(process) return call('PUBSUB', 'NUMSUB', P .. 'alive:' .. process)[2] > 0 end

-- Removes a process, and gives each of its tasks the outcome `kind`.
local function remove_process(process, kind)
  local info = call('HGET', P .. 'process-info', process)
  for _, pool in ipairs(info and cjson.decode(info).pools or {}) do call('SREM', P .. 'workers:' .. pool, process) end
  for _, ticket in ipairs(call('HKEYS', P .. 'held:' .. process)) do
    retract_unfinished(process, ticket)
    if call('HGET', P .. 'tasks', ticket) == process then
      call('HDEL', P .. 'tasks', ticket)
      post_outcome(ticket, kind)
    end
  end
  call('DEL', P .. 'held:' .. process, P .. 'sent:' .. process)
  call('HDEL', P .. 'process-info', process)
  call('ZREM', P .. 'processes', process)
  return info
end
