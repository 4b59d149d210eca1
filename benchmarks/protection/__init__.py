"""How well masks protect, and how they look."""
