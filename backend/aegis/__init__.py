"""AEGIS hides the identity of 3D Gaussian head avatars from face recognizers.

The public surface is the `aegis` command. The modules of this package are internal.
"""

__version__ = "0.1.0"
