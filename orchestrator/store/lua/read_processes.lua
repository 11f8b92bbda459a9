#!lua flags=no-writes
-- Reply: the description of each process that was heard from in the last few seconds.
local infos = {}
for _, process in ipairs(call('ZRANGEBYSCORE', P .. 'processes', now() - 3000, '+inf')) do
  infos[#infos + 1] = call('HGET', P .. 'process-info', process)
end
return infos
