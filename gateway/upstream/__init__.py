"""Model providers and their prices. httpx errors stop here."""
