#!lua
-- Adds to a conversation that is being imported under a passing handle.
-- ARGV: that handle, the part's name, then its records, or its fields and values.
local part = key(ARGV[2], ARGV[1])
if ARGV[2] == 'messages' or ARGV[2] == 'replaced' then
  push_all(part, ARGV, 3, #ARGV)
else
  call('HSET', part, unpack(ARGV, 3))
end
call('EXPIRE', part, 3600)
