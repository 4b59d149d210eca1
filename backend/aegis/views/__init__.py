"""Finding an avatar's head, and the cameras, poses and reference pictures of it."""
