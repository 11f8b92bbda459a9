#!lua flags=allow-oom
-- Ends grants with what their calls really used. It is not fenced: what a replaced attempt spent was still spent.
-- Request: bills [{id, charged, input, output, cost, estimated, refused, rest, spacing}]; times are milliseconds.
--include spend
local LEARNING_RATE, SLOWEST_PACE = 0.2, 1000
local time = now()

local function learn(gate, grant, bill)
  local used = not bill.charged and 0 or bill.input and bill.input + bill.output or grant.input + grant.output
  if grant.tpm then gate.tokens_until = gate.tokens_until + (used - grant.input - grant.output) * 60000 / grant.tpm end
  if bill.input and not bill.estimated and grant.prompt > 0 then
    local weight = gate.input_ratio > 0 and LEARNING_RATE or 1
    gate.input_ratio = gate.input_ratio + weight * (bill.input / grant.prompt - gate.input_ratio)
    gate.output_tokens = gate.output_tokens + weight * (bill.output - gate.output_tokens)
  end
  gate.rest_until = math.max(gate.rest_until, time + bill.rest)
  if bill.spacing > 0 then
    gate.pace, gate.slowed_at = bill.spacing, time
  elseif bill.refused and grant.at > gate.slowed_at then -- calls that were already out count as one refusal
    local recent_rate = math.max(gate.last_second, gate.this_second)
    local share = grant.paced and 0.9 or 0.7 -- under a declared limit, the rate was nearly right
    gate.pace, gate.slowed_at = math.min(SLOWEST_PACE, 1000 / (share * recent_rate)), time
  end
end

for _, bill in ipairs(request.bills) do
  local stored = call('HGET', P .. 'grants', bill.id)
  if stored then
    local grant = cmsgpack.unpack(stored)
    if grant.model then
      local gate = numbers_of(P .. 'gate:' .. grant.gate)
      learn(gate, grant, bill)
      store_numbers(P .. 'gate:' .. grant.gate, gate)
    end
    close_grant(bill.id, grant, bill.charged and (bill.input and bill or bill_at_estimate(grant)))
  end
end
send_posts()
