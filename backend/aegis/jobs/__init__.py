"""Work that runs in a process of its own: the protocol, and Blender's worker."""
