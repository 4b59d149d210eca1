"""The scene's cameras, poses and renders, as a check is sent them."""
