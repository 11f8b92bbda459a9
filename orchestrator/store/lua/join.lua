#!lua flags=allow-oom
-- Registers a process and the graphs that it has. Request: process, info, pools, graphs, format, max_active_runs.
--include processes
local time = now()
feel_pulse(time)
call('HSETNX', P .. 'cluster', 'format', request.format)
if request.max_active_runs then call('HSET', P .. 'cluster', 'max_active_runs', request.max_active_runs) end
call('ZADD', P .. 'processes', time, request.process)
call('HSET', P .. 'process-info', request.process, request.info)
for _, pool in ipairs(request.pools) do call('SADD', P .. 'workers:' .. pool, request.process) end
for name, manifest in pairs(request.graphs) do call('HSET', P .. 'graphs', name, manifest) end
