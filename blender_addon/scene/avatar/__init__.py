"""An avatar as Blender data: its object, its mesh's attributes, its rig and its clips."""
