"""Facial performances in ARKit's shapes."""
