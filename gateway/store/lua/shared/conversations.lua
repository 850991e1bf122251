local PARTS = {'conversation', 'messages', 'replaced', 'index', 'item_ids', 'responses'}

local function read_fields(handle, ...)
  local names, fields = {...}, {}
  for i, value in ipairs(call('HMGET', key('conversation', handle), ...)) do
    fields[names[i]] = value or nil
  end
  return fields
end

-- Listings sort by this text: creation time, then handle.
local function sort_key(handle, created_us)
  return string.format('%016d', created_us) .. ':' .. handle
end

local function enlist(place, user_handle, status)
  call('ZADD', key('listing', 'all', status), 0, place)
  if user_handle ~= '' then call('ZADD', key('listing', user_handle, status), 0, place) end
end

local function unlist(place, user_handle)
  for _, status in ipairs({'active', 'archived'}) do
    call('ZREM', key('listing', 'all', status), place)
    call('ZREM', key('listing', user_handle, status), place)
  end
  call('ZREM', key('expiring'), place .. ' ' .. user_handle)
end

-- Redis expires the parts. The sweeper then takes the conversation off the listings.
local function set_lifetime(handle, place, user_handle, ttl_ms)
  local entry = place .. ' ' .. user_handle
  if ttl_ms > 0 then
    local at_ms = whole(now_ms + ttl_ms)
    for _, part in ipairs(PARTS) do call('PEXPIREAT', key(part, handle), at_ms) end
    call('ZADD', key('expiring'), at_ms, entry)
  elseif call('PERSIST', key('conversation', handle)) == 1 then
    for _, part in ipairs(PARTS) do call('PERSIST', key(part, handle)) end
    call('ZREM', key('expiring'), entry)
  end
end

local function own(kind, owner, name, ttl_ms)
  local owned = key('owned', kind, owner)
  call('ZREMRANGEBYSCORE', owned, 0, now_ms)
  call('ZADD', owned, whole(now_ms + ttl_ms), name)
  if call('PTTL', owned) < ttl_ms then call('PEXPIRE', owned, whole(ttl_ms)) end
end

local function drop_owned(kind, owner, most)
  local popped = call('ZPOPMIN', key('owned', kind, owner), most)
  for i = 1, #popped, 2 do call('UNLINK', popped[i]) end
  return #popped / 2
end

local function drop_cached_replies(handle)
  call('UNLINK', key('attempt', handle))
  drop_owned('conversation', handle, 1000000)
end

-- Outlives any commit that loaded before now, so that such a commit writes no text.
local function mark_erased(kind, owner, ttl_s, place)
  call('SET', key('erased', kind, owner), whole(now_us) .. ' ' .. place, 'EX', ttl_s)
end

local function erase_conversation(handle, marker_ttl_s)
  local stored = read_fields(handle, 'created_us', 'user_handle')
  local place = stored.created_us and sort_key(handle, stored.created_us)
  if place then unlist(place, stored.user_handle) end
  for _, part in ipairs(PARTS) do call('UNLINK', key(part, handle)) end
  drop_cached_replies(handle)
  mark_erased('conversation', handle, marker_ttl_s, place or '')
  return place
end

local function drop_summary_past(handle, position)
  local conversation = key('conversation', handle)
  if tonumber(call('HGET', conversation, 'summarised') or 0) > position then
    call('HDEL', conversation, 'summary', 'summarised')
    return true
  end
end
