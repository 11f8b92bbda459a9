#!lua flags=no-writes
-- Request: tickets. Reply: for each, 1 while it is in a queue, else 0.
--include queues
local queued = {}
for index, ticket in ipairs(request.tickets) do
  queued[index] = is_queued(call('HGET', P .. 'tasks', ticket)) and 1 or 0
end
return queued
