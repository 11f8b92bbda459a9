#!lua flags=allow-oom
-- Queues messages again for tasks that nobody has taken. Request: queues [{pool, lane, messages}].
--include queues
for _, queue in ipairs(request.queues) do
  local wanted = {}
  for _, message in ipairs(queue[3]) do
    if is_queued(call('HGET', P .. 'tasks', ticket_of(message))) then wanted[#wanted + 1] = message end
  end
  enqueue(queue[1], queue[2], wanted)
end
