"""Model providers and their prices. Network errors stop here."""
