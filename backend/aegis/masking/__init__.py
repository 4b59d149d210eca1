"""Finding the head, sampling views of it, and the optimisers."""
