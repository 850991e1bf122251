#!lua flags=no-writes
-- A conversation's fields and some records, as of one moment.
-- ARGV: its handle, `messages` or `replaced`, the first position, the one after the last.
local start, stop = tonumber(ARGV[3]), tonumber(ARGV[4])
local list = key(ARGV[2], ARGV[1])
local records = start < stop and call('LRANGE', list, start, stop - 1) or {}
return {whole(now_us), call('HGETALL', key('conversation', ARGV[1])), records}
