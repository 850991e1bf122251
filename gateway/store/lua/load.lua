#!lua
-- Begins a turn: finds an earlier attempt to replay, or marks this one, and reads from the cut on.
-- ARGV[1]: a Loading (store/turns.py) as JSON.
--include conversations
--include pages
local q = cjson.decode(ARGV[1])
local conversation = key('conversation', q.handle)
need(q.handle, 'fields')
local stored = read_fields(q.handle,
  'length', 'cut', 'summarised', 'widest', 'created_us', 'user_handle')
local length = tonumber(stored.length or 0)
-- Another end user's request will be refused, and must not disturb the owner's.
if q.user_handle ~= '' and (stored.user_handle or '') ~= '' and stored.user_handle ~= q.user_handle then
  return {'loaded', whole(now_us), call('HGETALL', conversation), {}}
end
if is_damaged(q.handle, 'messages', length) then return {'damaged'} end

if q.repeats ~= '' then
  local name = key('attempt', q.repeats)
  local earlier = call('GETRANGE', name, 0, PAGE_BYTES)
  local request_id, fingerprint, reply_at = string.match(earlier, '^(%S+) (%S*) ()')
  if fingerprint == q.fingerprint and earlier ~= q.stamp then
    return {'earlier', request_id, string.sub(earlier, reply_at), #earlier, call('STRLEN', name)}
  end
end
-- While a conversation's first turn runs, what may be a side call leaves it alone.
local running = q.yields and length == 0
  and string.match(call('GETRANGE', key('attempt', q.handle), 0, 200), '^%S+ (%S*) $')
local yielded = running and running ~= q.fingerprint
for _, attempt in ipairs(q.attempts) do
  if not (yielded and attempt == q.handle) then
    call('SET', key('attempt', attempt), q.stamp, 'PX', q.lease_ms)
  end
end
-- An unnamed conversation is continued by whoever comes first; later ones fork.
local claimed = q.claim_at == length
  and call('SET', key('attempt', q.handle), q.stamp, 'NX', 'PX', q.lease_ms)

-- It must not expire under a call in progress.
local ttl_ms = call('PTTL', conversation)
if ttl_ms > 0 and ttl_ms < q.min_ttl_ms then
  set_lifetime(q.handle, sort_key(q.handle, stored.created_us), stored.user_handle, q.min_ttl_ms)
end

local from = tonumber(string.match(stored.cut or '0', '%d+'))
if q.from_summary then from = math.min(from, tonumber(stored.summarised or 0)) end
local tail = read_page(q.handle, 'messages', from, length, stored.widest, true)
local state = (claimed or (q.yields and not yielded)) and 'claimed' or 'loaded'
return {state, whole(now_us), call('HGETALL', conversation), tail}
