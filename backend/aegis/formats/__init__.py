"""Reads and writes avatars and their motion. registry.py lists the formats."""
