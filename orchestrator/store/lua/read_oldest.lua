#!lua flags=no-writes
-- Request: pools. Reply: for each, the milliseconds for which its oldest queued task has waited, or false.
--include queues
local LANES, QUEUED_AT = 1000, 7
local time, waits = now(), {}
for index, pool in ipairs(request.pools) do
  waits[index] = false
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. pool, 0, LANES - 1)) do
    local ticket = ticket_of(call('LINDEX', queue_key(pool, lane), -1) or '')
    local assignment = ticket and call('HGET', P .. 'tasks', ticket)
    if is_queued(assignment) then
      local run, task = string.match(assignment, '^%["%x+:([^"]+)","([^"]+)"')
      local readable, record = pcall(cjson.decode, call('HGET', P .. 'work:' .. run, task))
      if readable then waits[index] = math.max(waits[index] or 0, time - record[QUEUED_AT]) end
    end
  end
end
return waits
