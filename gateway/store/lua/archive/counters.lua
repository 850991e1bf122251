#!lua flags=no-writes
-- A page of counters. ARGV: the period, a dimension or nothing, an HSCAN cursor.
-- Returns the next cursor, fields and values, and the last ledger entry that they include.
local name = ARGV[2] == '' and key('counters', ARGV[1]) or key('breakdown', ARGV[1], ARGV[2])
local page = call('HSCAN', name, ARGV[3], 'COUNT', 2000)
local last = call('XREVRANGE', key('ledger'), '+', '-', 'COUNT', 1)[1]
return {page[1], page[2], last and last[1] or '0-0'}
