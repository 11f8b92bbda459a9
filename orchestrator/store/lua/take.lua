#!lua flags=allow-oom
-- Pops messages and records, in the same step, that this worker holds their tasks.
-- Cancelled, duplicate and malformed messages are dropped.
-- Request: worker, pools, free, number (of this take). Reply: {pool, message, assignment, pool, ...}.
--include queues
local LANES_PER_TAKE = 64

local function lanes_of(pool)
  local scored, lanes, waiting = call('ZRANGE', P .. 'lanes:' .. pool, 0, LANES_PER_TAKE - 1, 'WITHSCORES'), {}, 0
  if #scored == 0 then scored = { DEFAULT_LANE, 0 } end -- only what someone else pushed can be there
  for index = 1, #scored, 2 do
    local length = call('LLEN', queue_key(pool, scored[index]))
    lanes[#lanes + 1] = { name = scored[index], turn = tonumber(scored[index + 1]), length = length, share = 0 }
    waiting = waiting + length
  end
  return lanes, waiting
end

local function share_out(pool, lanes, count)
  if #lanes == 1 then
    lanes[1].share = count
    return
  end
  local clock
  for _ = 1, count do
    local next_up
    for _, lane in ipairs(lanes) do
      if lane.share < lane.length and (not next_up or lane.turn < next_up.turn) then next_up = lane end
    end
    clock, next_up.share, next_up.turn = next_up.turn, next_up.share + 1, next_up.turn + stride(next_up.name)
  end
  if clock then call('HSET', P .. 'lane-clocks', pool, clock) end
end

local taken, holders, held, seen = {}, {}, {}, {}

local function hold(pool, messages)
  local tickets = {}
  for index, message in ipairs(messages) do tickets[index] = ticket_of(message) or '' end
  for index, record in ipairs(call('HMGET', P .. 'tasks', unpack(tickets))) do
    local ticket = tickets[index]
    if is_queued(record) and not seen[ticket] then
      seen[ticket] = true
      holders[#holders + 1], holders[#holders + 2] = ticket, request.worker
      held[#held + 1], held[#held + 2] = ticket, request.number
      taken[#taken + 1], taken[#taken + 2], taken[#taken + 3] = pool, messages[index], record
    end
  end
end

local alive = call('ZSCORE', P .. 'processes', request.worker)
for _, pool in ipairs(request.pools) do
  local lanes, waiting = lanes_of(pool)
  -- An even share leaves work for the pool's other workers.
  local workers = waiting > 1 and math.max(1, call('SCARD', P .. 'workers:' .. pool)) or 1
  local count = alive and math.min(request.free - #taken / 3, math.ceil(waiting / workers)) or 0
  share_out(pool, lanes, count)
  for _, lane in ipairs(lanes) do
    if lane.share > 0 then hold(pool, call('RPOP', queue_key(pool, lane.name), lane.share)) end
    if lane.share == lane.length then
      if call('ZREM', P .. 'lanes:' .. pool, lane.name) == 1 and lane.length == 0 then note_purge() end
    elseif lane.share > 0 and #lanes > 1 then
      call('ZADD', P .. 'lanes:' .. pool, lane.turn, lane.name)
    end
  end
  if count < waiting or #lanes == LANES_PER_TAKE then ring(pool) end
end
call_with_all('HSET', P .. 'tasks', holders)
call_with_all('HSET', P .. 'held:' .. request.worker, held)
return taken
