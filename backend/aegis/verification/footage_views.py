"""Footage as a set of views: beside its unmasked counterpart, as an edit of a known mask, or by itself."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from aegis.avatar.extras import Extra
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.types import Array
from aegis.files.footage.medium import Frame
from aegis.files.footage.reading import Footage
from aegis.verification.scoring.bars import framed_like
from aegis.verification.view_sets import FRAMES, PicturePair, ViewLabel, ViewSet
from aegis.views.sampling import Subject

_EXPORT_AGAIN = "Export it again, with only the picture, the sound and text."


def footage_views(masked: Footage, unmasked: Footage | None) -> ViewSet:
    if unmasked and masked.path.resolve() in unmasked.path.resolve().parents:
        raise InputError(
            Code.UNMASKED_IN_DELIVERY,
            f"The unmasked frames lie in {masked.path}, which is what gets delivered.",
            "Move them out.",
        )
    if unmasked and not (masked.fit_to(unmasked.count) or unmasked.fit_to(masked.count)):
        cause = f"There are {masked.count} masked frames and {unmasked.count} unmasked ones."
        fix = "Render the same frames twice. For an edit, use ", Option("masked_avatar"), " instead."
        raise InputError(Code.FRAMES_DO_NOT_FIT, cause, *fix)
    return add_footage_extras(ViewSet(FRAMES, _pairs(masked, unmasked), masked.count), masked)


def edit_views(edit: Footage, subject: Subject, mask: Mask) -> ViewSet:
    """Footage without an unmasked counterpart, in which the avatar is found by its masked face."""
    return replace(footage_views(edit, None), subject=subject, mask=mask)


def add_footage_extras(frames: ViewSet, footage: Footage) -> ViewSet:
    """Adds what the footage holds besides the frames that a player shows."""
    extras = [Extra(what, "something unread", "unchecked", fix=_EXPORT_AGAIN) for what in footage.unread]
    extras += [Extra.in_folder(name, "unchecked") for name in footage.other_files]
    extras += [Extra.in_folder(name, "listed") for name in footage.harmless_files]
    left_out = list(frames.left_out)
    if footage.has_sound:
        left_out.append("the sound, though a voice identifies a person too")
    if footage.is_one_of_a_sequence:
        left_out.append("the other numbered pictures beside this one; for those, choose their folder")
    asides = (pair_of(frame, ViewLabel(frame.name), None) for frame in footage.asides())
    return replace(
        frames,
        pairs=chain(frames.pairs, asides),
        count=footage.count + footage.aside_count,
        extras=extras,
        left_out=left_out,
    )


def pair_of(frame: Frame, label: ViewLabel, unmasked: Array | None) -> PicturePair:
    return PicturePair(
        label if label.frame is None else replace(label, timecode=frame.timecode),
        None if unmasked is None else framed_like(frame.image, unmasked),
        frame.image,
        from_user=True,
        is_interlaced=frame.is_interlaced,
        is_sideways=frame.is_sideways,
    )


def _pairs(masked: Footage, unmasked: Footage | None) -> Iterator[PicturePair]:
    originals = iter(unmasked or ())
    for number, frame in enumerate(masked):
        original = next(originals, None)
        yield pair_of(frame, ViewLabel(frame.name, number), original.image if original else None)
