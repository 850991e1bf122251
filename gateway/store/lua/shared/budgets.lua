-- A budget is {scope, period, limit in nano-dollars}.
local function spent(payer, budget)
  local scope, period = budget[1], budget[2]
  local sums
  if scope == 'tenant' then
    sums = call('HMGET', key('counters', period), 'cost_nano_usd', 'lost_nano_usd')
  else
    sums = call('HMGET', key('breakdown', period, scope),
      'cost_nano_usd:' .. payer[scope], 'lost_nano_usd:' .. payer[scope])
  end
  return tonumber(sums[1] or 0) + tonumber(sums[2] or 0)
end

-- Once for each period, limit and percentage, so a changed limit can alert again.
local function alert(budget, percent, used)
  local name = table.concat({budget[2], whole(budget[3]), percent}, ' ')
  local marker = key('alerted', redis.sha1hex(name))
  if call('SET', marker, '', 'NX') then
    if budget[2] ~= 'total' then call('EXPIRE', marker, 35 * 86400) end
    enqueue('alert ' .. name .. ' ' .. whole(used) .. ' ' .. whole(now_ms))
  end
end

-- A rate is {bucket, limit per minute}. A bucket holds what was used and when, and drains evenly.
local function rate_used(rate)
  local used, at_ms = string.match(call('GET', key('rate', rate[1])) or '0 0', '(%S+) (%S+)')
  return math.max(0, used - math.max(0, now_ms - at_ms) * rate[2] / 60000)
end

local function set_rate_used(rate, used)
  local drained_ms = math.ceil(used * 60000 / rate[2])
  call('SET', key('rate', rate[1]), used .. ' ' .. whole(now_ms), 'PX', whole(drained_ms + 60000))
end
