"""Reads an application's own `conversations` and `messages` tables, for `gateway import`."""
