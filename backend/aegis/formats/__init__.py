"""One module for each avatar format. registry.py finds them."""
