-- A hold is stored as "<nano-dollars> <payer as JSON>", and summed by scope under `held`.
local function held_field(payer, scope)
  return scope == 'tenant' and scope or scope .. ':' .. payer[scope]
end

local function add_held(payer, nano)
  if tonumber(nano) == 0 then return end
  local held = key('held')
  for _, scope in ipairs({'tenant', 'user', 'key'}) do
    local field = held_field(payer, scope)
    if field ~= 'user:' and call('HINCRBY', held, field, nano) == 0 then
      call('HDEL', held, field)
    end
  end
end

local function read_hold(hold)
  local nano, payer = string.match(hold, '^(%d+) (.*)$')
  return nano, cjson.decode(payer)
end

local function take_hold(call_id)
  local hold = call('HGET', key('holds'), call_id)
  if hold then
    local nano, payer = read_hold(hold)
    call('HDEL', key('holds'), call_id)
    call('ZREM', key('hold_leases'), call_id)
    add_held(payer, '-' .. nano)
  end
  return hold
end
