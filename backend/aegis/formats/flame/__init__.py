"""FLAME's model and motion files, and the GaussianAvatars avatars that are bound to it."""
