"""Responses, and the items that it shares with the Conversations API."""
