"""Folders of people's photos, and their embeddings."""
