#!lua
-- Adds records to a conversation, or creates it, without a provider call.
-- ARGV[1]: a TextWrite (store/commits.py) as JSON. ARGV[2..]: the records.
--include jobs
--include conversations
--include append
local text = cjson.decode(ARGV[1])
if erased_since_load(text) then return false end
return append(text, 2, false) or false
