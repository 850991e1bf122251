#!lua flags=allow-oom
-- A page of a listing, newest first, as places and their updated_us, alternating. On the way it adds
-- to the `recent` listing those that it lacks. ARGV: the owner, the status, the place to go on after.
--include conversations
local found, from = {}, ARGV[3] == '' and '+' or '(' .. ARGV[3]
local listing = key('listing', ARGV[1], ARGV[2])
for _, place in ipairs(call('ZRANGE', listing, from, '-', 'BYLEX', 'REV', 'LIMIT', 0, 1000)) do
  local handle = string.sub(place, 18)
  local stored = read_fields(handle, 'created_us', 'updated_us')
  -- Expired conversations stay listed until they are swept.
  local is_there = stored.created_us and sort_key(handle, stored.created_us) == place
  local updated_us = is_there and stored.updated_us or '-1'
  call('ZADD', key('listing', 'recent', ARGV[2]), 'NX', updated_us, place)
  found[#found + 1], found[#found + 2] = place, updated_us
end
return found
