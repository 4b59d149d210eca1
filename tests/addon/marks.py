"""Which tests a Blender may leave out."""

import pytest

from addon.blender_helpers import bpy

once_is_enough = pytest.mark.skipif(bpy.app.version >= (5, 0), reason="slow, and runs on bpy 4.5")
