"""Gives a face the shading and the proportions of a person who does not exist."""
