#!lua flags=allow-oom
-- Rewrites a stored response, unless it has been deleted meanwhile.
-- ARGV: its conversation's handle, its id, the new value.
local responses = key('responses', ARGV[1])
if call('HEXISTS', responses, ARGV[2]) == 1 then call('HSET', responses, ARGV[2], ARGV[3]) end
