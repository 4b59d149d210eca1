"""Size limits. They are checked against what a file declares, before any memory is allocated for it."""

from aegis.core.error_codes import Code
from aegis.core.errors import InputError

MAX_GAUSSIANS = 20_000_000
MAX_UNPACKED_BYTES = 2 << 30
MAX_FRAMES = 200_000


def check_gaussians(name: object, count: int) -> None:
    if count < 1:
        raise InputError(Code.EMPTY, f"{name} holds no Gaussians.", "Export it again.")
    if count > MAX_GAUSSIANS:
        raise InputError(
            Code.TOO_LARGE,
            f"{name} declares {count:,} Gaussians, and the limit is {MAX_GAUSSIANS:,}.",
            "If it is a whole scene, crop it to the head in a splat editor. Otherwise export it again.",
        )


def check_unpacked(name: object, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            Code.TOO_LARGE,
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, the limit for an avatar.",
            "Leave out what is not the head.",
        )


def check_frames(name: object, count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(
            Code.TOO_LARGE,
            f"{name} has more than {MAX_FRAMES:,} frames, which is the limit.",
            "Cut it into shorter parts.",
        )
