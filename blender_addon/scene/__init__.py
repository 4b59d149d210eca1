"""Avatars as Blender data. All of it stays in the file's axes; only the root object's rotation stands it upright."""
