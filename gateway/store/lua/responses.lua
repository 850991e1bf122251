#!lua flags=no-writes
-- A page of a conversation's stored responses. ARGV: its handle, an HSCAN cursor.
-- Returns the next cursor, then ids and values, alternating.
--include pages
local cursor, found, bytes = ARGV[2], {}, 0
for _ = 1, 50 do
  local step = call('HSCAN', key('responses', ARGV[1]), cursor, 'COUNT', 4)
  for _, value in ipairs(step[2]) do found[#found + 1], bytes = value, bytes + #value end
  cursor = step[1]
  if cursor == '0' or bytes >= PAGE_BYTES then break end
end
return {cursor, found}
