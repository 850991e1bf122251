#!lua flags=no-writes
-- A conversation's place in the listings and its updated_us, also if it has just been deleted.
--include conversations
local stored = read_fields(ARGV[1], 'created_us', 'updated_us')
if stored.created_us then return {sort_key(ARGV[1], stored.created_us), stored.updated_us or '0'} end
return {string.match(call('GET', key('erased', 'conversation', ARGV[1])) or '', ' (%S+) (%d+)')}
