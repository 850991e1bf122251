"""Real clients, unmodified, through the gateway."""
