#!lua flags=allow-oom
-- ARGV: the job, and the lease in milliseconds. Returns 1 to the one worker that gets it.
local due_ms = call('ZSCORE', key('jobs'), ARGV[1])
if not due_ms or tonumber(due_ms) > now_ms then return 0 end
call('ZADD', key('jobs'), now_ms + ARGV[2], ARGV[1])
call('SREM', key('jobs_again'), ARGV[1])
return 1
