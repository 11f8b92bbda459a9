#!lua flags=no-writes
-- Reply: {pool, tasks, ...}. A worker's tasks count for each pool that it serves, since Redis knows only the holder.
local reply = {}
for _, pool in ipairs(call('HKEYS', P .. 'lane-clocks')) do
  local held = 0
  for _, worker in ipairs(call('SMEMBERS', P .. 'workers:' .. pool)) do held = held + call('HLEN', P .. 'held:' .. worker) end
  reply[#reply + 1], reply[#reply + 2] = pool, held
end
return reply
