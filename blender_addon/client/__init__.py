"""Talks to the backend, which runs in a Python of its own. Nothing here uses bpy."""
