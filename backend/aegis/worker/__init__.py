"""The process that the Blender add-on starts for each job. docs/blender.md describes the protocol."""
