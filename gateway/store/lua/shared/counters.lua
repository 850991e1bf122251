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

-- Cost and margin are the truth, so what was booked with no margin needs no migration.
local function derive_charge(hash, suffix)
  local sums = call('HMGET', hash, 'cost_nano_usd' .. suffix, 'margin_nano_usd' .. suffix)
  call('HSET', hash, 'charge_nano_usd' .. suffix, sums[1] or 0)
  call('HINCRBY', hash, 'charge_nano_usd' .. suffix, sums[2] or 0)
end

-- The rows that a call is in, each as a dimension and a name. The tag '' sums all tagged calls.
local function rows_of(payer)
  local rows = {{'model', payer.model}, {'user', payer.user}, {'key', payer.key}}
  for _, tag in ipairs(payer.tags and {'', unpack(payer.tags)} or {}) do
    rows[#rows + 1] = {'tag', tag}
    rows[#rows + 1] = {'tag,model', tag .. ',' .. payer.model}
  end
  return rows
end

local BUDGETED = {cost_nano_usd = true, margin_nano_usd = true, lost_nano_usd = true}

-- `counts` alternates names and amounts.
local function book(payer, counts)
  local rows, money, amounts = rows_of(payer), {}, {}
  for i = 1, #counts, 2 do
    if BUDGETED[counts[i]] then
      amounts[counts[i]], money[#money + 1], money[#money + 2] = true, counts[i], counts[i + 1]
    end
  end
  local has_margin = amounts.margin_nano_usd
    or amounts.cost_nano_usd and call('HEXISTS', key('counters', 'total'), 'margin_nano_usd') == 1
  local may_be_new
  for _, period in ipairs({'total', payer.month, payer.day}) do
    local counters = key('counters', period)
    for i = 1, #counts, 2 do
      local name = counts[i]
      local sum = call('HINCRBY', counters, name, counts[i + 1])
      if i == 1 then may_be_new = sum == tonumber(counts[2]) end
      if name == 'cost_nano_usd' then
        local exact = sum < 2 ^ 53 and whole(sum) or call('HGET', counters, name)
        call('HSET', counters, 'cost_usd', decimal(exact), 'charge_nano_usd', exact)
      end
    end
    if has_margin then derive_charge(counters, '') end
    -- All-time breakdowns serve budgets, which need only the money, and no tags.
    local is_total = period == 'total'
    for i = 1, is_total and 3 or #rows do
      local dimension, name = rows[i][1], rows[i][2]
      add_to_breakdown(period, dimension, name, is_total and money or counts)
      if has_margin then derive_charge(key('breakdown', period, dimension), ':' .. name) end
    end
  end
  if may_be_new or payer.tags then
    call('EXPIRE', key('counters', payer.day), payer.day_ttl_s, 'NX')
    for i = 1, math.min(#rows, 5) do
      call('EXPIRE', key('breakdown', payer.day, rows[i][1]), payer.day_ttl_s, 'NX')
    end
  end
end
