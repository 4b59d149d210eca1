"""Painting where a mask acts, weakening it by hand, and keeping versions of it."""
