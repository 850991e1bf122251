#!lua flags=allow-oom
-- Puts a blank in a record's place. Returns false if the conversation has changed since it was read.
-- ARGV: the handle, created_us, rewinds, the position, the blank, the record's tokens, the title that
-- it would have given, then its terms.
--include jobs
--include conversations
--include postings
local handle, position = ARGV[1], tonumber(ARGV[4])
local conversation, index = key('conversation', handle), key('index', handle)
local stored = read_fields(handle, 'created_us', 'rewinds', 'title')
if stored.created_us ~= ARGV[2] or (stored.rewinds or '0') ~= ARGV[3] then return false end

if call('LINDEX', key('messages', handle), position) == ARGV[5] then return 1 end
call('LSET', key('messages', handle), position, ARGV[5])
call('HINCRBY', conversation, 'edits', 1)
call('HINCRBY', conversation, 'stored_tokens', whole(-ARGV[6]))
call('HSET', conversation, 'updated_us', whole(now_us))
if stored.title == ARGV[7] then call('HDEL', conversation, 'title') end
for i = 8, #ARGV do
  local postings = call('HGET', index, ARGV[i]) or ''
  set_postings(index, ARGV[i], string.sub(postings, 1, offset_of(postings, position))
    .. string.sub(postings, offset_of(postings, position + 1) + 1))
end
if drop_summary_past(handle, position) then enqueue('summary ' .. handle) end
drop_cached_replies(handle)
return 1
