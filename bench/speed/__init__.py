"""Speed and memory, against LiteLLM and Portkey. docs/measurements.md has the method."""
