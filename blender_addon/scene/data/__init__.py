"""Reading and writing plain Blender data: attributes, large blobs, objects, instances, F-curves and handlers."""
