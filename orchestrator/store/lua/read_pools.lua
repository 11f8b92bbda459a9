#!lua flags=no-writes
-- Request: pools, besides those that were ever used. Reply: {{pool, waiting messages, workers}, ...}.
--include queues
local names, rows = {}, {}
for _, pool in ipairs(request.pools) do names[pool] = true end
for _, pool in ipairs(call('HKEYS', P .. 'lane-clocks')) do names[pool] = true end
for pool in pairs(names) do
  local waiting = 0
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. pool, 0, -1)) do waiting = waiting + call('LLEN', queue_key(pool, lane)) end
  rows[#rows + 1] = { pool, waiting, call('SCARD', P .. 'workers:' .. pool) }
end
return rows
