#!lua
-- Begins a turn: finds an earlier attempt to replay, or marks this one, and reads from the cut on.
-- ARGV[1]: a Loading (store/turns.py) as JSON.
--include conversations
local q = cjson.decode(ARGV[1])
local conversation = key('conversation', q.handle)
local stored = read_fields(q.handle, 'length', 'cut', 'summarised', 'created_us', 'user_handle')
local length = tonumber(stored.length or 0)

if q.replay_from ~= '' then
  local earlier = call('GET', key('attempt', q.replay_from)) or ''
  local request_id, fingerprint, reply_at = string.match(earlier, '^(%S+) (%S*) ()')
  if fingerprint == q.fingerprint and earlier ~= q.mark then
    return {reply_at > #earlier and 'running' or 'replay', string.sub(earlier, reply_at), request_id}
  end
end
for _, attempt in ipairs(q.attempts) do
  call('SET', key('attempt', attempt), q.mark, 'PX', q.lease_ms)
end
-- An unnamed conversation is continued by whoever comes first; later ones fork.
local claimed = q.claim_at == length
  and call('SET', key('attempt', q.handle), q.mark, 'NX', 'PX', q.lease_ms)

-- It must not expire under a call in progress.
local ttl_ms = call('PTTL', conversation)
if ttl_ms > 0 and ttl_ms < q.min_ttl_ms then
  set_lifetime(q.handle, sort_key(q.handle, stored.created_us), stored.user_handle, q.min_ttl_ms)
end

local from = tonumber(string.match(stored.cut or '0', '%d+'))
if q.from_summary then from = math.min(from, tonumber(stored.summarised or 0)) end
from = math.max(from, length - q.most)
local tail = from < length and call('LRANGE', key('messages', q.handle), from - length, -1) or {}
return {claimed and 'claimed' or 'loaded', whole(now_us), call('HGETALL', conversation), tail}
