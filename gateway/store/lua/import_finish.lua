#!lua flags=allow-oom
-- Gives an imported conversation its own handle, all at once. Returns 0 if that is taken.
-- ARGV: the passing handle, the handle, '1' to replace, its lifetime in milliseconds, that of its
-- item ids, the erasure marker's seconds, then the jobs to queue.
--include jobs
--include conversations
local passing, handle = ARGV[1], ARGV[2]
local taken = call('EXISTS', key('conversation', handle)) == 1
if taken and ARGV[3] ~= '1' then
  for _, part in ipairs(PARTS) do call('UNLINK', key(part, passing)) end
  return 0
end
if taken then erase_conversation(handle, ARGV[6]) end
for _, part in ipairs(PARTS) do
  if call('PERSIST', key(part, passing)) == 1 then
    call('RENAME', key(part, passing), key(part, handle))
  end
end
for _, item in ipairs(call('HKEYS', key('item_ids', handle))) do
  call('SET', key('item', item), handle, 'PX', ARGV[5])
end
local stored = read_fields(handle, 'created_us', 'user_handle', 'status')
local place = sort_key(handle, stored.created_us)
unlist(place, stored.user_handle)
enlist(place, stored.user_handle, stored.status)
set_lifetime(handle, place, stored.user_handle, tonumber(ARGV[4]))
for i = 7, #ARGV do enqueue(ARGV[i]) end
return 1
