#!lua flags=no-writes
-- Request: indexes, text, score and run (where the last page ended), wanted, stride, input_head, largest_input.
-- Reply: rows of the runs that are in every index and may hold the text, how many it looked at, and where it ended.
local walked, size
for _, name in ipairs(request.indexes) do
  local count = call('ZCARD', P .. name)
  if not size or count < size then walked, size = P .. name, count end
end

local start = 0
if request.run ~= '' then
  local rank = call('ZREVRANK', walked, request.run)
  start = rank and rank + 1 or call('ZCOUNT', walked, '(' .. request.score, '+inf')
end

local function row_of(run)
  for _, name in ipairs(request.indexes) do
    if P .. name ~= walked and not call('ZSCORE', P .. name, run) then return nil end
  end
  local key = P .. 'run:' .. run
  local row = call('HMGET', key, 'spec', 'status', 'progress', 'cancelling', 'cost', 'unpriced_calls',
    'input_tokens', 'output_tokens')
  if not row[1] then return nil end
  local input = call('HSTRLEN', key, 'input') <= request.largest_input and call('HGET', key, 'input')
  row[9] = string.sub(input or '', 1, request.input_head)
  if string.find(string.lower(row[1] .. (row[3] or '') .. row[9]), request.text, 1, true) then return row end
end

local page, rows, looked = call('ZRANGE', walked, start, start + request.stride - 1, 'REV'), {}, 0
while looked < #page and #rows < request.wanted do
  looked = looked + 1
  rows[#rows + 1] = row_of(page[looked])
end
if start + looked >= size then return { rows, looked, false } end
return { rows, looked, { call('ZSCORE', walked, page[looked]), page[looked] } }
