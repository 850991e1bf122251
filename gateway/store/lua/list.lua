#!lua flags=no-writes
-- Conversations, newest first. ARGV: `all` or an end user's handle, the handle to go on after,
-- how many, then the statuses. Returns false if the one to go on after is unknown.
--include conversations
local owner, after, most = ARGV[1], ARGV[2], tonumber(ARGV[3])
local from = '+'
if after ~= '' then
  local created_us = read_fields(after, 'created_us').created_us
  -- A client that deletes as it pages goes on after a conversation that is gone.
  local place = created_us and sort_key(after, created_us)
    or string.match(call('GET', key('erased', 'conversation', after)) or '', ' (.+)')
  if not place then return false end
  from = '(' .. place
end

local found = {}
for _ = 1, 20 do  -- expired conversations stay listed until they are swept
  local places = {}
  for i = 4, #ARGV do
    local listing = key('listing', owner, ARGV[i])
    for _, place in ipairs(call('ZRANGE', listing, from, '-', 'BYLEX', 'REV', 'LIMIT', 0, most)) do
      places[#places + 1] = place
    end
  end
  table.sort(places, function(a, b) return a > b end)
  for i = 1, math.min(most, #places) do
    local handle = string.sub(places[i], 18)
    local created_us = read_fields(handle, 'created_us').created_us
    if created_us and sort_key(handle, created_us) == places[i] then
      found[#found + 1] = call('HGETALL', key('conversation', handle))
      if #found == most then return found end
    end
    from = '(' .. places[i]
  end
  if #places < most then break end
end
return found
