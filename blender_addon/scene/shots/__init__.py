"""Sends the scene's cameras, poses and renders to a check."""
