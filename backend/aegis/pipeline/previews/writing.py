"""Draws a preview's pictures, checks those very pictures, and writes them with their verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message, Option
from aegis.core.settings import as_flag
from aegis.core.types import Array, Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.images import encode_png
from aegis.files.sheets import WHITE, Colour, caption, grid
from aegis.files.video import encode_mp4
from aegis.pipeline.previews.layouts import Layout
from aegis.pipeline.session import AvatarSession
from aegis.verification import criteria
from aegis.verification.check import Check
from aegis.verification.movement import Movement
from aegis.verification.reporting import wording
from aegis.verification.reporting.document import JSON_VERSION, make_verdict
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import CAMERAS, PicturePair, ViewSet, standard_views
from aegis.views.sampling import Subject

_STAGE = "Making previews"
_GAP = 8  # px
_LINE = 32  # px, the height of a line under a picture
_HEADING = 64

_NOT_CHECKED = Message(
    "The pictures were not checked, since nothing shows who the owner is.",
    *("Name the unmasked avatar with ", Option("original"), "."),
)


@dataclass(frozen=True)
class _Stamp:
    text: str
    colour: Colour


_GREY = (105, 105, 105)
_STAMPS = {
    "protected": _Stamp("Protected", (27, 120, 55)),
    "not_protected": _Stamp("NOT PROTECTED", (200, 30, 30)),
    "no_verdict": _Stamp("No verdict", _GREY),
}
_NO_FACE = _Stamp("No face to judge", _GREY)
_UNCHECKED = _Stamp("Not checked", _GREY)


@dataclass(frozen=True)
class Previewed:
    """The avatar of a preview."""

    subject: Subject
    mask: Mask
    session: AvatarSession | None  # None if nothing shows who the owner is
    has_original: bool


def is_video(output: Path) -> bool:
    return output.suffix.lower() == ".mp4"


def check_preview_output(output: Path, inputs: Sequence[Path]) -> None:
    if output.suffix.lower() not in (".png", ".mp4"):
        raise InputError(Code.WRONG_SUFFIX, "A contact sheet's name must end in .png, and a turntable's in .mp4.")
    for path in (output, _unprotected(output)):
        check_output(path, inputs)


def _unprotected(output: Path) -> Path:
    return output.with_name(f"{output.stem}.unprotected{output.suffix}")


def write_preview(avatar: Previewed, layout: Layout, output: Path, progress: Progress) -> Verdict:
    """Only a pass takes the name `output`. The verdict's `output` is where the preview is."""
    pictures: list[Array] = []
    titles: list[str] = []

    def pairs() -> Iterator[PicturePair]:
        for label, view in layout.views:
            pair = PicturePair.render(label, view, avatar.mask, avatar.has_original)
            pictures.append(pair.masked)
            titles.append(label.label)
            head = avatar.subject.head.posed(avatar.subject.avatar.gaussians, view.gaussians)
            yield replace(pair, projected=head.seen_through(view.camera))

    if avatar.session:
        check = avatar.session.verifier.check(_view_set(avatar, avatar.session, pairs(), layout.count))
        verdict = make_verdict(check)
        stamps = [_stamp_of_view(check, number) for number in range(len(pictures))]
        heading = replace(_STAMPS[verdict.status], text=_heading(check))
    else:
        for done, _ in enumerate(pairs(), 1):
            progress(_STAGE, done, layout.count)
        verdict = _unchecked_verdict()
        stamps = [_UNCHECKED] * len(pictures)
        heading = _UNCHECKED

    tiles = map(_tile, pictures, titles, stamps)
    if is_video(output):
        contents = encode_mp4((_under(heading, tile, _LINE) for tile in tiles), layout.fps)
    else:
        contents = encode_png(_under(heading, grid(list(tiles), layout.columns, _GAP), _HEADING))
    progress("Saving", 0, 1)  # the last chance to cancel
    path = output if verdict.protected else _unprotected(output)
    write_atomically({path: contents})
    return verdict._with_keys(output=str(path))


def _view_set(avatar: Previewed, session: AvatarSession, pairs: Iterator[PicturePair], count: int) -> ViewSet:
    subject, mask = avatar.subject, avatar.mask
    standard = standard_views(subject, mask, session.settings) if avatar.has_original else None
    return ViewSet(CAMERAS, pairs, count, _STAGE, movement=Movement.of(mask, subject.head), standard=standard)


def _stamp_of_view(check: Check, number: int) -> _Stamp:
    """What the check would say if this were its only view."""
    alone = replace(check, labels=[check.labels[number]], views=[check.views[number]], mean_similarities={})
    if criteria.first_unmet(alone) in (criteria.a_view_judged, criteria.owner_is_shown):
        return _NO_FACE
    return _STAMPS[criteria.status(alone)]


def _heading(check: Check) -> str:
    leaking = sum(check.match_score_of(number) >= 0 for number in range(len(check.views)))
    if leaking:
        return f"NOT PROTECTED: {leaking} of {len(check.views)} pictures leak"
    if criteria.status(check) == "protected":
        return f"{wording.headline(check)}: these {len(check.views)} pictures, not all views"
    return wording.headline(check)


def _tile(picture: Array, title: str, stamp: _Stamp) -> Array:  # (H, W, 3) -> (H + 2 _LINE, W, 3)
    width = picture.shape[1]
    return np.vstack([picture, caption(title, width, _LINE), caption(stamp.text, width, _LINE, WHITE, stamp.colour)])


def _under(heading: _Stamp, picture: Array, height: int) -> Array:  # (H, W, 3) -> (height + H, W, 3)
    return np.vstack([caption(heading.text, picture.shape[1], height, WHITE, heading.colour), picture])


def _unchecked_verdict() -> Verdict:
    document = {
        "version": JSON_VERSION,
        "status": "no_verdict",
        "protected": False,
        "verdict": f"No verdict: {_NOT_CHECKED.worded(as_flag)}",
        "shortfall": 0.0,
        "warnings": [],
        "not_checked": ["all of the pictures"],
    }
    return Verdict(document, [], _NOT_CHECKED)
