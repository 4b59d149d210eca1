"""What every layer shares: errors, settings, types and the pool of threads."""
