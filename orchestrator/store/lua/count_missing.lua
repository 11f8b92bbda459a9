#!lua flags=no-writes
-- Reply: {how many more queued tasks there are than messages, the keys of the queues}.
--include queues
local missing, queues = call('HLEN', P .. 'tasks'), {}
for _, process in ipairs(call('ZRANGE', P .. 'processes', 0, -1)) do missing = missing - call('HLEN', P .. 'held:' .. process) end
for _, pool in ipairs(call('HKEYS', P .. 'lane-clocks')) do
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. pool, 0, -1)) do
    queues[#queues + 1] = queue_key(pool, lane)
    missing = missing - call('LLEN', queues[#queues])
  end
end
return { missing, queues }
