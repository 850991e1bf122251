"""Real servers for tests and benchmarks, and the one stand-in: the model provider."""
