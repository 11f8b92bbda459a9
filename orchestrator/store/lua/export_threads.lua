#!lua flags=no-writes
-- All that can change in a thread, as it is at one instant, and the names of the records that cannot.
-- Request: threads, and runs (that ended earlier).
-- Reply: {a row or false for each thread, the same for each run, the inbox entries that may concern them}.
local function timers_of(run, work)
  local names, found = { 'deadline', 'advance', 'hooks' }, {}
  for index = 2, #work, 2 do
    names[#names + 1] = string.match(work[index], '^%["waiting","([^"]+)"')
    if string.find(work[index], '^%["interrupted"') then
      for id in string.gmatch(work[index], '{"id":"(%x+)"') do names[#names + 1] = id end
    end
  end
  for _, name in ipairs(names) do
    local due = call('ZSCORE', P .. 'timers', name .. ' ' .. run)
    if due then found[#found + 1], found[#found + 2] = name, due end
  end
  return found
end

local function run_row(run)
  local fields = call('HGETALL', P .. 'run:' .. run)
  if #fields == 0 then return false end
  local work, journals = call('HGETALL', P .. 'work:' .. run), {}
  for index = 1, #work, 2 do
    local journal = call('HGETALL', P .. 'journal:' .. work[index])
    if #journal > 0 then journals[#journals + 1], journals[#journals + 2] = work[index], journal end
  end
  local key = call('HGET', P .. 'run:' .. run, 'key')
  local claim = key and call('HGET', P .. 'idempotency', key)
  return { run, fields, work, journals, timers_of(run, work), call('LLEN', P .. 'events:' .. run), claim }
end

local threads, partitions = {}, {}
for index, thread in ipairs(request.threads) do
  local fields, turns = call('HGETALL', P .. 'thread:' .. thread), call('LRANGE', P .. 'turns:' .. thread, 0, -1)
  local tip, live = call('HGET', P .. 'thread:' .. thread, 'last'), {}
  for place, run in ipairs(turns) do live[place] = run_row(run) end
  if tip and tip ~= turns[1] then live[#live + 1] = run_row(tip) end
  partitions[string.sub(turns[1] or tip or '', -1)] = true
  threads[index] = #fields > 0 and {
    fields, turns, live, call('ZRANGE', P .. 'runs:thread:' .. thread, 0, -1),
    call('HKEYS', P .. 'checkpoints:' .. thread), call('HGETALL', P .. 'answers:' .. thread),
  }
end

local runs, inboxes = {}, {}
for index, run in ipairs(request.runs) do runs[index] = run_row(run) end
for partition in pairs(partitions) do
  for _, entry in ipairs(call('XRANGE', P .. 'inbox:' .. partition, '-', '+')) do inboxes[#inboxes + 1] = entry[2][2] end
end
return { threads, runs, inboxes }
