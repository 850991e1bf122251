"""What the management routes do: tenants and keys, conversations, usage, export and import."""
