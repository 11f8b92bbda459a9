#!lua flags=allow-oom
-- Lets one worker's waiting calls through a gate, as far as its limits and their budgets allow.
-- Every lane of every worker takes turns. Room is left for other workers' lanes whose turn comes first.
-- Request: gate, desk, worker, rpm, tpm, concurrency (false for none), lanes [{name, calls}].
-- Reply: {milliseconds to wait, why, then id and verdict for each call that was decided}.
-- Verdicts: 'granted', 'budgeted', 'later' (calls in flight hold the budget), 'spent N', 'unpriced N'; N is the scope.
--include spend
--include queues
local HEADROOM = 0.955 -- of a limit, for the jitter between a grant and its arrival at the provider
local TOLERANCE, POLL, FORGET_AFTER, FIRST_CHECK, PACE_HALF_LIFE = 15, 20, 750, 2000, 15000
local time, gate_key, turns_key = now(), P .. 'gate:' .. request.gate, P .. 'gate-turns:' .. request.gate
local gate, reply = numbers_of(gate_key), { 0, '' }
local pace = time - gate.slowed_at < 8 * PACE_HALF_LIFE and gate.pace * 0.5 ^ ((time - gate.slowed_at) / PACE_HALF_LIFE) or 0

-- Estimates follow what recent calls really used.
local function estimate(wanted)
  local output = gate.input_ratio > 0 and gate.output_tokens or 256
  wanted.input = math.ceil(wanted.prompt * (gate.input_ratio > 0 and gate.input_ratio or 1))
  wanted.output = math.ceil(math.min(output, wanted.cap))
  return wanted.input + wanted.output
end

local function obstacle(load)
  local wait, why = 0, ''
  local function consider(until_time, reason)
    if until_time - time > wait then wait, why = until_time - time, reason end
  end
  consider(gate.rest_until, 'provider')
  consider(load.paced_until - TOLERANCE, 'provider')
  if request.rpm then consider(load.requests_until - TOLERANCE, 'rpm') end
  if request.tpm then consider(load.tokens_until - TOLERANCE, 'tpm') end
  if request.concurrency and load.in_flight >= request.concurrency then consider(time + POLL, 'concurrency') end
  return wait, why
end

local function use(load, tokens)
  load.in_flight = load.in_flight + 1
  if pace > 0 then load.paced_until = math.max(load.paced_until, time) + pace end
  if request.rpm then load.requests_until = math.max(load.requests_until, time) + 60000 / (request.rpm * HEADROOM) end
  if request.tpm then load.tokens_until = math.max(load.tokens_until, time) + tokens * 60000 / (request.tpm * HEADROOM) end
end

-- Each call in flight has reserved its worst case, so only the last one to start can pass the limit.
local function budget_verdict(wanted)
  local verdict = 'granted'
  for index, scope in ipairs(wanted.scopes) do
    local known = call('HMGET', P .. scope.key, 'budget_cost', 'budget_tokens', 'cost', 'input_tokens', 'output_tokens',
      'reserved_cost', 'reserved_tokens')
    local most_cost, most_tokens = tonumber(known[1] or scope.cost or ''), tonumber(known[2] or scope.tokens or '')
    local cost, tokens = tonumber(known[3] or 0), (known[4] or 0) + (known[5] or 0)
    if most_cost and not wanted.prices then return 'unpriced ' .. index end
    if (most_cost and cost >= most_cost) or (most_tokens and tokens >= most_tokens) then return 'spent ' .. index end
    if (most_cost and cost + (known[6] or 0) >= most_cost) or (most_tokens and tokens + (known[7] or 0) >= most_tokens) then
      verdict = 'later'
    elseif (most_cost or most_tokens) and verdict == 'granted' then
      verdict = 'budgeted'
    end
  end
  return verdict
end

local function grant(wanted, verdict)
  local worst_input = wanted.prompt * 4 -- a token for every byte
  wanted.gate, wanted.worker, wanted.verdict, wanted.at, wanted.tpm = request.gate, request.worker, verdict, time, request.tpm
  wanted.paced = (request.rpm or request.tpm) and true
  wanted.worst_tokens, wanted.worst_cost = worst_input + wanted.cap, estimated_cost(wanted, worst_input, wanted.cap) or 0
  for _, scope in ipairs(wanted.scopes) do
    add(P .. scope.key, 'reserved_tokens', wanted.worst_tokens)
    add(P .. scope.key, 'reserved_cost', wanted.worst_cost)
  end
  call('HSET', P .. 'grants', wanted.id, cmsgpack.pack(wanted))
  call('ZADD', P .. 'grant-checks', time + FIRST_CHECK, wanted.id)
  local second = math.floor(time / 1000)
  if gate.second ~= second then
    gate.second, gate.last_second, gate.this_second = second, gate.second == second - 1 and gate.this_second or 0, 0
  end
  gate.this_second = gate.this_second + 1
end

-- Who is waiting, and whose turn it is.
local waiting, mine, earliest = {}, {}, nil
local stored = call('HGETALL', turns_key)
for index = 1, #stored, 2 do
  local member, lane = stored[index], cmsgpack.unpack(stored[index + 1])
  if lane.desk == request.desk then mine[member] = lane end
  if lane.desk ~= request.desk and time - lane.asked_at < FORGET_AFTER then
    lane.member = member
    waiting[#waiting + 1] = lane
  else
    call('HDEL', turns_key, member)
  end
  if time - lane.asked_at < FORGET_AFTER then earliest = math.min(earliest or lane.turn, lane.turn) end
end
if not earliest then gate.jumped = 0 end
for _, lane in ipairs(request.lanes) do
  lane.member, lane.next = request.desk .. ' ' .. lane.name, 1
  if mine[lane.member] then
    lane.turn, lane.jumps = mine[lane.member].turn, mine[lane.member].jumps
  elseif earliest and gate.jumped == 0 and string.sub(lane.name, 1, 1) ~= 'l' then
    lane.turn, lane.jumps, gate.jumped = earliest - 1, true, 1 -- a newcomer goes first, but never twice in a row
  else
    lane.turn = (earliest or 0) + stride(lane.name) / 2
  end
  waiting[#waiting + 1] = lane
end

-- Every worker must break a tie the same way, or each would wait for the other.
local function comes_before(one, other)
  return one.turn < other.turn or (one.turn == other.turn and one.member < other.member)
end

local load = { in_flight = gate.in_flight, paced_until = gate.paced_until, requests_until = gate.requests_until,
  tokens_until = gate.tokens_until } -- as it will be once the other workers have had their turns
while true do
  local lane
  for _, other in ipairs(waiting) do
    local has_call = other.calls and other.calls[other.next] or (not other.calls and not other.served)
    if has_call and (not lane or comes_before(other, lane)) then lane = other end
  end
  if not lane then break end
  local wanted = lane.calls and lane.calls[lane.next]
  local replayed = wanted and call('HGET', P .. 'grants', wanted.id)
  local verdict = replayed and cmsgpack.unpack(replayed).verdict or wanted and budget_verdict(wanted)
  if not replayed and (not wanted or verdict == 'granted' or verdict == 'budgeted') then
    local wait, why = obstacle(load)
    if wait > 0 then
      reply[1], reply[2] = math.ceil(wait), why
      break
    end
    local tokens = wanted and estimate(wanted) or lane.tokens
    use(load, tokens)
    lane.served = true
    if wanted then
      use(gate, tokens)
      grant(wanted, verdict)
      if not lane.jumps then gate.jumped = 0 end
      lane.turn, lane.jumps = lane.turn + stride(lane.name), false
    end
  end
  if wanted then
    reply[#reply + 1], reply[#reply + 2], lane.next = wanted.id, verdict, lane.next + 1
    lane.unfunded = verdict == 'later'
  end
end

-- A lane that waits for its budget claims no turn, or other workers would keep room for it that it cannot use.
for _, lane in ipairs(request.lanes) do
  local wanted = lane.calls[lane.next] or (lane.more and not lane.unfunded and lane.calls[#lane.calls])
  if wanted then
    local note = { desk = request.desk, turn = lane.turn, jumps = lane.jumps, tokens = estimate(wanted), asked_at = time }
    call('HSET', turns_key, lane.member, cmsgpack.pack(note))
    call('PEXPIRE', turns_key, 10 * FORGET_AFTER)
  end
end
store_numbers(gate_key, gate)
return reply
