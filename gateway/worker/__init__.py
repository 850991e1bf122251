"""What one process owns: its services, key cache, tokenizer, jobs, metrics and logs."""
