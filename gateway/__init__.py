"""Turnkeep: an OpenAI-compatible gateway that keeps conversations and meters every call."""

from gateway.released import keep_old_names

keep_old_names()
