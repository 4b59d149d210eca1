"""Judging a mask: the whole recognition pipeline on new views, and fidelity."""
