#!lua flags=allow-oom
-- Stores the events, journal entries and outcomes of attempts that this worker still holds. Drops the rest.
-- Request: worker, sender, batch, events [{ticket, events, retractions if they changed}],
-- prompts [{ticket, thread, fields}],
-- journal [{ticket, task, key, entry}], tickets, outcomes.
-- Reply: 1 or 0 for each journal entry. A replay adds no event or outcome twice.
--include post
--include speech
local worker = request.worker

local function holds(ticket) return call('HGET', P .. 'tasks', ticket) == worker end

if #request.events > 0 and call('HGET', P .. 'sent:' .. worker, request.sender) ~= request.batch then
  local logged = {}
  for _, group in ipairs(request.events) do
    if holds(group[1]) then
      local run = string.match(group[1], ':(.+)')
      call_with_all('RPUSH', P .. 'events:' .. run, group[2])
      logged[#logged + 1] = run
      local unfinished = group[3]
      if unfinished == '' then call('HDEL', P .. 'sent:' .. worker, group[1]) end
      if unfinished and unfinished ~= '' then call('HSET', P .. 'sent:' .. worker, group[1], unfinished) end
    end
  end
  if #logged > 0 then
    call('HSET', P .. 'sent:' .. worker, request.sender, request.batch)
    call('PUBLISH', P .. 'logged', table.concat(logged, ' '))
  end
end

for _, prompt in ipairs(request.prompts or {}) do
  if holds(prompt[1]) then call_with_all('HSET', P .. 'checkpoints:' .. prompt[2], prompt[3]) end
end

local accepted = {}
for index, write in ipairs(request.journal) do
  local ticket, journal, key, entry = write[1], P .. 'journal:' .. write[2], write[3], write[4]
  accepted[index] = holds(ticket) and 1 or 0
  if accepted[index] == 1 then
    if entry then call('HSET', journal, key, entry) else call('HDEL', journal, key) end
  end
end

if #request.tickets > 0 then
  for index, unfinished in ipairs(call('HMGET', P .. 'sent:' .. worker, unpack(request.tickets))) do
    if unfinished then retract_unfinished(worker, request.tickets[index]) end
  end
  local reported = {}
  for index, holder in ipairs(call('HMGET', P .. 'tasks', unpack(request.tickets))) do
    if holder == worker then
      reported[#reported + 1] = request.tickets[index]
      post('inbox', request.tickets[index], request.outcomes[index])
    end
  end
  call_with_all('HDEL', P .. 'tasks', reported)
  call_with_all('HDEL', P .. 'held:' .. worker, request.tickets)
  send_posts()
end
return accepted
