-- `payer` says when a call was admitted, and for which model, end user and key.
local function decimal(nano)
  local digits = string.rep('0', 10 - #nano) .. nano
  return string.sub(digits, 1, -10) .. '.' .. string.sub(digits, -9)
end

local function add_to_breakdown(period, dimension, name, counts)
  local breakdown = key('breakdown', period, dimension)
  for i = 1, #counts, 2 do
    call('HINCRBY', breakdown, counts[i] .. ':' .. name, counts[i + 1])
  end
end

-- `counts` alternates names and amounts.
local function book(payer, counts)
  for _, period in ipairs({'total', payer.month, payer.day}) do
    local counters, money = key('counters', period), {}
    for i = 1, #counts, 2 do
      local name = counts[i]
      local sum = call('HINCRBY', counters, name, counts[i + 1])
      if name == 'cost_nano_usd' then
        local exact = sum < 2 ^ 53 and whole(sum) or call('HGET', counters, name)
        call('HSET', counters, 'cost_usd', decimal(exact))
      end
      if name == 'cost_nano_usd' or name == 'lost_nano_usd' then
        money = {name, counts[i + 1]}
      end
    end
    -- All-time breakdowns serve budgets, which need only the money.
    local broken_down = period == 'total' and money or counts
    add_to_breakdown(period, 'model', payer.model, broken_down)
    add_to_breakdown(period, 'user', payer.user, broken_down)
    add_to_breakdown(period, 'key', payer.key, broken_down)
  end
  if call('EXPIRE', key('counters', payer.day), payer.day_ttl_s, 'NX') == 1 then
    for _, dimension in ipairs({'model', 'user', 'key'}) do
      call('EXPIRE', key('breakdown', payer.day, dimension), payer.day_ttl_s)
    end
  end
end
