"""The path of one turn: retries, fallbacks, forwarding, the commit and the answer."""
