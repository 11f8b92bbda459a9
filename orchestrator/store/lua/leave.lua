#!lua flags=allow-oom
-- A process stops in good order: its tasks and partitions are free at once, and count as no loss. Request: process.
--include processes
remove_process(request.process, 'released')
local owners = call('HGETALL', P .. 'owners')
for index = 1, #owners, 2 do
  if owners[index + 1] == request.process then call('HDEL', P .. 'owners', owners[index]) end
end
send_posts()
