"""Conversations: which messages are new, where the cut is, summaries and recall."""
