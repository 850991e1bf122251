#!lua flags=no-writes
-- What the server that holds KEYS[1] says of its memory and persistence.
return call('INFO', 'memory') .. call('INFO', 'persistence')
