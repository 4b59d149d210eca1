"""Load, mask, write, read back, verify, deliver: the one path of the API, the command, Blender and batches.

The steps are avatar_io.py, session.py, masking.py and verifying.py. from_files.py runs them on paths, and scene/ on an
avatar that Blender holds.
"""
