"""The process that runs the Blender add-on's jobs."""
