"""An avatar in another format, with a mask still known for one."""

import logging
from pathlib import Path

from aegis.avatar.gaussians import Gaussians
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.converting import encode_as
from aegis.formats.registry import open_contents
from aegis.known_masks import is_known_mask, remember_mask

log = logging.getLogger(__name__)


def converted(gaussians: Gaussians, output: Path) -> bytes:
    """The contents of `output`, in the format that its name asks for."""
    contents = encode_as(gaussians, output)
    if is_known_mask(gaussians.dc):
        file = open_contents(output, contents)
        remember_mask(file.read(FlameFiles()).gaussians.dc)
        if file.colour_step:
            log.warning("This avatar is masked, and the new format rounds its colours. Verify the new file.")
    return contents


def in_format_of(output: Path, file: AvatarFile, gaussians: Gaussians) -> AvatarFile:
    """`file` as if it had been converted, for a mask to be made on the very values that `output` will hold."""
    other = open_contents(output, converted(gaussians, output))
    other.inputs = file.inputs
    return other
