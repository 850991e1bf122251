"""Speed and memory, against LiteLLM and Portkey. docs/performance.md has the method."""
