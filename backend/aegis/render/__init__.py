"""Cameras, the CPU rasteriser and gsplat. docs/architecture.md has the conventions."""
