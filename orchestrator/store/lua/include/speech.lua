-- An attempt that dies or is cancelled in mid-reply cannot take back its text. So a worker leaves the `retract` events
-- for each ticket's unfinished replies in its `sent` hash, one to a line.
local function retract_unfinished(worker, ticket)
  local retractions = call('HGET', P .. 'sent:' .. worker, ticket)
  if not retractions then return end
  call('HDEL', P .. 'sent:' .. worker, ticket)
  local run = string.match(ticket, ':(.+)')
  if call('EXISTS', P .. 'run:' .. run) == 0 then return end
  for event in string.gmatch(retractions, '[^\n]+') do call('RPUSH', P .. 'events:' .. run, event) end
  call('PUBLISH', P .. 'logged', run)
end
