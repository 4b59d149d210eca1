"""The pipeline for an avatar that Blender holds: it has been edited and posed, and it may have shots."""
