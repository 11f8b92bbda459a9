#!lua flags=allow-oom
-- Reply: {how many more queued tasks there are than messages, how many purges were ever noticed, the queues' keys}.
-- The first alone would not do: junk and the messages of cancelled tasks can make up for those that are missing.
--include queues
local missing, queues = call('HLEN', P .. 'tasks'), {}
for _, process in ipairs(call('ZRANGE', P .. 'processes', 0, -1)) do missing = missing - call('HLEN', P .. 'held:' .. process) end
for _, pool in ipairs(call('HKEYS', P .. 'lane-clocks')) do
  for _, lane in ipairs(call('ZRANGE', P .. 'lanes:' .. pool, 0, -1)) do
    local length = call('LLEN', queue_key(pool, lane))
    queues[#queues + 1], missing = queue_key(pool, lane), missing - length
    if length == 0 then
      call('ZREM', P .. 'lanes:' .. pool, lane)
      note_purge()
    end
  end
end
return { missing, tonumber(call('HGET', P .. 'cluster', 'purges') or 0), queues }
