"""Choosing a GPU, watching it, and going on without it."""
