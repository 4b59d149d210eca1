"""An avatar in a scene: its objects, its mask, its pose, its rig and its clips."""
