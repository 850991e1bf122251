-- Writes a turn's records, ARGV[first..], unless the conversation is no longer the one it loaded.
-- A record opens with ["<digest>","<origin>", and is opaque after that.
local function digest(record)
  return string.sub(record, 3, 34)
end

-- It has an origin: it came from a provider through the gateway.
local function is_reply(record)
  return string.sub(record, 37, 38) ~= '""'
end

-- Another request has stored the same new messages, or a resent transcript holds the reply too.
local function already_held(messages, turn, first)
  local compared = turn.anchored and turn.asked or #ARGV - first + 1
  if compared == 0 or turn.repeats_allowed then return false end
  local stored = call('LRANGE', messages, turn.keep, turn.keep + compared - 1)
  for i = 1, compared do
    if not stored[i] or digest(stored[i]) ~= digest(ARGV[first + i - 1]) then return false end
  end
  return turn.anchored or not is_reply(stored[compared])
end

-- A resent transcript may open with whole turns whose own commits have landed since the load.
local function landed_since_load(messages, turn, first)
  local landed = 0
  if turn.asked == 0 or turn.repeats_allowed then return landed end
  for i, record in ipairs(call('LRANGE', messages, turn.keep, turn.keep + turn.asked - 1)) do
    if digest(record) ~= digest(ARGV[first + i - 1]) then break end
    if is_reply(record) then landed = i end
  end
  return landed
end

local function refusal(c, stored, first, late)
  local turn = c.turn
  if c.created_us ~= '0' and stored.created_us ~= c.created_us then return 'deleted' end
  if not stored.created_us then return end
  if turn.user ~= '' and stored.user ~= '' and stored.user ~= turn.user then return 'rebound' end
  if tonumber(stored.rewinds or 0) ~= turn.rewinds then return 'replaced' end
  if tonumber(stored.length) == turn.length then return end
  local rewinding = turn.keep < turn.length
  if turn.exclusive or (rewinding and late) then return 'replaced' end
  if not rewinding and already_held(key('messages', c.handle), turn, first) then return 'held' end
end

local function rewind(handle, stored, turn)
  local conversation, messages = key('conversation', handle), key('messages', handle)
  local replaced = call('LRANGE', messages, turn.keep, -1)
  push_all(key('replaced', handle), replaced, 1, #replaced)
  if turn.keep == 0 then call('DEL', messages) else call('LTRIM', messages, 0, turn.keep - 1) end
  call('HINCRBY', conversation, 'rewinds', 1)
  call('HINCRBY', conversation, 'edits', 1)
  call('HINCRBY', conversation, 'replaced', #replaced)
  call('HDEL', conversation, 'cut', 'side_cut', 'summary_order')
  call('HSET', conversation, 'stored_tokens', turn.kept_tokens,
    'indexed', math.min(turn.keep, tonumber(stored.indexed or 0)))
  drop_summary_past(handle, turn.keep)
  stored.length, stored.head = turn.keep, turn.kept_head
end

-- Returns where the records begin, or nil and the reason why they were not stored.
local function append(c, first, late)
  local turn, handle = c.turn, c.handle
  local conversation = key('conversation', handle)
  local stored = read_fields(handle,
    'created_us', 'user', 'user_handle', 'status', 'rewinds', 'length', 'head', 'indexed')
  local reason = refusal(c, stored, first, late)
  if reason then return nil, reason end

  local is_new = not stored.created_us
  if is_new then
    stored = {created_us = whole(now_us), user = '', user_handle = '', status = 'active',
      length = 0, head = ''}
    call('HSET', conversation, 'id', turn.id, 'created_us', stored.created_us,
      'status', 'active', 'user', '', 'user_handle', '')
  end
  local place = sort_key(handle, stored.created_us)
  if is_new or (stored.user == '' and turn.user ~= '') then
    call('ZREM', key('expiring'), place .. ' ')
    call('HSET', conversation, 'user', turn.user, 'user_handle', c.user_handle)
    stored.user_handle = c.user_handle
    enlist(place, c.user_handle, stored.status)
  end
  if turn.keep < turn.length then rewind(handle, stored, turn) end

  local start, head, landed = tonumber(stored.length), stored.head, 0
  if start > turn.keep then landed = landed_since_load(key('messages', handle), turn, first) end
  for i = 1, landed do turn.tokens = turn.tokens - turn.asked_tokens[i] end
  first = first + landed
  for i = first, #ARGV do head = redis.sha1hex(head .. digest(ARGV[i])) end
  push_all(key('messages', handle), ARGV, first, #ARGV)
  call('HSET', conversation, 'length', start + #ARGV - first + 1, 'head', head,
    'updated_us', whole(now_us), 'kind', turn.kind, unpack(turn.fields))
  call('HINCRBY', conversation, 'stored_tokens', turn.tokens)
  if turn.title ~= '' then call('HSETNX', conversation, 'title', turn.title) end

  for item, offset in pairs(turn.item_ids) do
    local position = offset < landed and turn.keep + offset or start - landed + offset
    call('HSET', key('item_ids', handle), item, position)
    call('SET', key('item', item), handle, 'PX', whole(turn.item_ttl_ms))
  end
  if turn.response_id ~= '' then
    call('HSET', key('responses', handle), turn.response_id,
      (start - landed) .. ' ' .. turn.response)
  end
  for _, job in ipairs(turn.jobs) do enqueue(job) end
  set_lifetime(handle, place, stored.user_handle, turn.ttl_ms)
  return start
end

local function erased_since_load(c)
  local markers = call('MGET', key('erased', 'tenant', 'all'),
    key('erased', 'user', c.user_handle), key('erased', 'conversation', c.handle),
    key('erased', 'conversation', c.parent or c.handle))
  for i = 1, 4 do
    if markers[i] and tonumber(string.match(markers[i], '%d+')) >= tonumber(c.loaded_us) then
      return true
    end
  end
end
