"""Development tools behind build.py."""
