#!lua flags=no-writes
-- Request: threads. Reply: for each, false or the row that store/threads.py decodes.
local rows = {}
for index, thread in ipairs(request.threads) do
  local row = call('HMGET', P .. 'thread:' .. thread, 'created_at', 'user', 'graph', 'last', 'metadata', 'labelled_at')
  row[7], row[8] = call('LINDEX', P .. 'turns:' .. thread, 0), call('LLEN', P .. 'turns:' .. thread)
  rows[index] = row[1] and row
end
return rows
