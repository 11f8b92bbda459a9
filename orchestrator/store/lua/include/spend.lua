--include post
-- A grant is a permit in use: its place at a gate, and what it has reserved. Money is in billionths of a dollar.
local function add(key, field, amount)
  if amount ~= 0 then call('HINCRBY', key, field, string.format('%.0f', amount)) end
end

local function numbers_of(key)
  local fields, numbers = call('HGETALL', key), {}
  for index = 1, #fields, 2 do numbers[fields[index]] = tonumber(fields[index + 1]) end
  return setmetatable(numbers, { __index = function() return 0 end })
end

local function store_numbers(key, numbers)
  local words = {}
  for field, number in pairs(numbers) do words[#words + 1], words[#words + 2] = field, number end
  call_with_all('HSET', key, words)
  call('EXPIRE', key, 7 * 86400)
end

local function estimated_cost(grant, input, output)
  return grant.prices and math.ceil(input * grant.prices[1] + output * grant.prices[2])
end

local function charge(key, prefix, bill)
  add(key, prefix .. 'calls', 1)
  add(key, prefix .. 'input_tokens', bill.input)
  add(key, prefix .. 'output_tokens', bill.output)
  if bill.cost then add(key, prefix .. 'cost', bill.cost) else add(key, prefix .. 'unpriced_calls', 1) end
  if bill.estimated then add(key, prefix .. 'estimated_calls', 1) end
end

-- The one place where a call is billed. Its grant is gone afterwards, so it is billed once.
local function close_grant(id, grant, bill)
  call('HDEL', P .. 'grants', id)
  call('ZREM', P .. 'grant-checks', id)
  add(P .. 'gate:' .. grant.gate, 'in_flight', -1)
  if not grant.model then return end
  local run = string.match(grant.ticket, ':(.+)')
  local status = call('HGET', P .. 'run:' .. run, 'status')
  for index, scope in ipairs(grant.scopes) do
    if status or index > 1 then -- the first is the run, which may have been deleted
      add(P .. scope.key, 'reserved_tokens', -grant.worst_tokens)
      add(P .. scope.key, 'reserved_cost', -grant.worst_cost)
      if bill then charge(P .. scope.key, '', bill) end
    end
  end
  if not bill then return end
  charge(P .. 'usage:' .. grant.day, grant.labels .. ' ', bill)
  charge(P .. 'usage:models', grant.model .. ' ', bill)
  if grant.user then add(P .. 'usage-of:' .. grant.user, grant.day, bill.input + bill.output) end
  call('SADD', P .. 'usage-days', grant.day)
  if not status then return end
  local data = { call_id = id, model = grant.model, input_tokens = bill.input, output_tokens = bill.output,
    cost_usd = bill.cost and bill.cost / 1e9 or cjson.null, estimated = bill.estimated }
  call('RPUSH', P .. 'events:' .. run, cjson.encode({ 'usage', now(), data, grant.task, grant.node }))
  call('PUBLISH', P .. 'logged', run)
  if status ~= 'running' then post('inbox', run, '["wake","' .. run .. '","hooks"]') end
end

local function bill_at_estimate(grant)
  return { input = grant.input, output = grant.output, estimated = true, cost = estimated_cost(grant, grant.input, grant.output) }
end
