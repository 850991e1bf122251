"""Reads a provider's reply, whole or streamed, and writes what the client gets of it."""
