"""Load, mask, write, read back, verify, deliver: the one path of the API, the command, Blender and batches."""
