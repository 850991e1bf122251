#!lua flags=no-writes
-- Single records. ARGV: handles and positions, alternating. A very large one is passed over.
local records = {}
for i = 1, #ARGV, 2 do
  local record = call('LINDEX', key('messages', ARGV[i]), ARGV[i + 1])
  records[#records + 1] = record and #record < 2000000 and record
end
return records
