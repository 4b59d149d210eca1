"""Measurements behind the figures in the docs. `python build.py bench` runs them."""
