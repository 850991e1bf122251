"""Everything kept in Redis or on disk. Redis errors stop here."""
