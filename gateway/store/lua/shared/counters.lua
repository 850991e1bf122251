-- Calls are tallied, then written, so that those of one script share their commands. A tally is a
-- day's row of counters: the tenant's own, or one name in a breakdown.
local tallies, tally_at = {}, {}

local function decimal(nano)
  local digits = string.rep('0', 10 - #nano) .. nano
  return string.sub(digits, 1, -10) .. '.' .. string.sub(digits, -9)
end

-- Cost and margin are the truth, so what was booked with no margin needs no migration.
local function derive_charge(hash, suffix)
  local sums = call('HMGET', hash, 'cost_nano_usd' .. suffix, 'margin_nano_usd' .. suffix)
  call('HSET', hash, 'charge_nano_usd' .. suffix, sums[1] or 0)
  call('HINCRBY', hash, 'charge_nano_usd' .. suffix, sums[2] or 0)
end

local BUDGETED = {cost_nano_usd = true, margin_nano_usd = true, lost_nano_usd = true}

local function write_tally(row, has_margin)
  local payer, dimension, sums = row.payer, row.dimension, row.sums
  local suffix = dimension and ':' .. row.name or ''
  -- All-time breakdowns serve budgets, which need only the money, and no tags.
  local periods, hash = {not row.is_tag and 'total' or false, payer.month, payer.day}
  for name, amount in pairs(sums) do
    if type(amount) == 'number' then sums[name] = whole(amount) end
  end
  local may_be_new
  for _, period in ipairs(periods) do
    if period then
      hash = dimension and key('breakdown', period, dimension) or key('counters', period)
      for name, amount in pairs(sums) do
        if period ~= 'total' or not dimension or BUDGETED[name] then
          local sum = call('HINCRBY', hash, name .. suffix, amount)
          may_be_new = sum == tonumber(amount)
          if name == 'cost_nano_usd' and not dimension then
            local exact = sum < 2 ^ 53 and whole(sum) or call('HGET', hash, name)
            call('HSET', hash, 'cost_usd', decimal(exact), 'charge_nano_usd', exact)
          end
        end
      end
      if has_margin then derive_charge(hash, suffix) end
    end
  end
  if may_be_new then call('EXPIRE', hash, payer.day_ttl_s, 'NX') end
end

-- A row that Redis refuses, as for an overflow, does not cost the others theirs.
local function write_tallies()
  local rows, has_margin, failure = tallies
  tallies, tally_at = {}, {}
  for _, row in ipairs(rows) do
    if not row.dimension then  -- it comes before its day's other rows
      has_margin = has_margin or row.sums.margin_nano_usd or row.sums.cost_nano_usd
        and call('HEXISTS', key('counters', 'total'), 'margin_nano_usd') == 1
    end
    local derives = has_margin and (row.sums.cost_nano_usd or row.sums.margin_nano_usd)
    local is_done, problem = pcall(write_tally, row, derives)
    if not is_done then failure = problem end
  end
  if failure then error(failure) end
end

local function add_to_row(payer, dimension, name, counts, is_tag)
  local id = dimension and payer.day .. dimension .. ' ' .. name or payer.day
  local row = tally_at[id]
  if not row then
    row = {payer = payer, dimension = dimension, name = name, is_tag = is_tag, sums = {}}
    tallies[#tallies + 1], tally_at[id] = row, row
  end
  local sums = row.sums
  for count, amount in pairs(counts) do
    sums[count] = sums[count] and sums[count] + amount or amount
  end
end

-- `payer` says when a call was admitted, and for which model, end user and key.
-- `flat` alternates names and amounts.
local function tally(payer, flat)
  local counts, is_huge = {}, false
  for i = 1, #flat, 2 do
    local amount = tonumber(flat[i + 1])
    -- A sum of such amounts might not fit a double, so each is written alone, from its text.
    if amount > 1e13 or amount < -1e13 then amount, is_huge = flat[i + 1], true end
    counts[flat[i]] = amount
  end
  if is_huge then write_tallies() end
  add_to_row(payer, nil, nil, counts)
  add_to_row(payer, 'model', payer.model, counts)
  add_to_row(payer, 'user', payer.user, counts)
  add_to_row(payer, 'key', payer.key, counts)
  -- The tag '' sums all tagged calls.
  for _, tag in ipairs(payer.tags and {'', unpack(payer.tags)} or {}) do
    add_to_row(payer, 'tag', tag, counts, true)
    add_to_row(payer, 'tag,model', tag .. ',' .. payer.model, counts, true)
  end
  if is_huge then write_tallies() end
end

local function book(payer, flat)
  tally(payer, flat)
  write_tallies()
end
