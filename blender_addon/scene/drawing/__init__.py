"""Showing avatars in the viewport, in playblasts and in renders."""
