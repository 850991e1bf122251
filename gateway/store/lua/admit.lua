#!lua
-- Checks budgets and rates, then holds the call's worst case. A refusal takes nothing.
-- ARGV[1]: an Admission (store/spend.py) as JSON. ARGV[2]: its payer as JSON.
--include jobs
--include holds
--include budgets
local a, payer = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
-- Other workers may still have a revoked key, or a deleted tenant's, in their cache.
if call('EXISTS', key('erased', 'key', payer.key)) == 1 then return {'revoked', 0, 0, {}} end

local function price(tokens)
  return a.prompt_nano + math.ceil(tokens * a.nano_per_token)
end

local function affordable(nano)
  if nano >= price(a.allowance) then return a.allowance end
  return nano < a.prompt_nano and -1 or math.floor((nano - a.prompt_nano) / a.nano_per_token)
end

local allowance, held_up = a.allowance, nil
for index, budget in ipairs(price(allowance) > 0 and a.budgets or {}) do
  local used = spent(payer, budget)
  local payable = affordable(budget[3] - used)
  if payable < a.least_allowance then
    -- Spend stops just short of a limit, so this refusal is what reaching it looks like.
    if a.alerts and budget[1] == 'tenant' and used >= 0.8 * budget[3] then
      alert(budget, 100, used)
    end
    return {'spent', index, payable, {}}
  end
  local held = tonumber(call('HGET', key('held'), held_field(payer, budget[1])) or 0)
  local free = affordable(budget[3] - used - held)
  -- Others' holds may shorten a reply, but not to a stump: better that the client waits.
  if free < math.max(a.least_allowance, math.min(payable, 1024)) then held_up = index end
  allowance = math.min(allowance, free)
end
if held_up then return {'held', held_up, 0, {}} end

local levels, limited, wait_ms = {}, nil, 0
for index, rate in ipairs(a.rates) do
  levels[index] = rate_used(rate)
  local wait = (levels[index] + rate[3] - rate[2]) * 60000 / rate[2]
  if rate[3] > 0 and wait > wait_ms then limited, wait_ms = index, wait end
end
for index, rate in ipairs(a.rates) do
  if not limited then
    levels[index] = levels[index] + rate[3]
    set_rate_used(rate, levels[index])
  end
  levels[index] = math.ceil(levels[index])
end
if limited then return {'limited', limited, math.ceil(wait_ms), levels} end

local nano = whole(price(allowance))
if call('HSETNX', key('holds'), a.call_id, nano .. ' ' .. ARGV[2]) == 1 then
  add_held(payer, nano)
  call('ZADD', key('hold_leases'), now_ms + a.lease_ms, a.call_id)
end
return {'admitted', 0, allowance, levels}
