"""A check as a report gives it: without the names of files, objects and comments, which may be the owner's."""

import re
from collections.abc import Mapping
from dataclasses import replace

from aegis.verification.check import Check, OtherAvatar
from aegis.verification.view_sets import PicturePair, ViewLabel

_STOCK_CAMERA = re.compile(r"Camera(\.\d+)?")


def without_names(check: Check) -> Check:
    cameras = list(dict.fromkeys(label.camera for label in check.labels if label.camera))
    labels = {label.label: _neutral(label, number, cameras) for number, label in enumerate(check.labels, 1)}
    return _relabelled(check, labels)


def _neutral(label: ViewLabel, number: int, cameras: list[str]) -> ViewLabel:
    if label.camera:
        camera = label.camera if _STOCK_CAMERA.fullmatch(label.camera) else f"camera {cameras.index(label.camera) + 1}"
        return replace(label, label=f"{camera}, frame {label.frame}", camera=camera)
    if label.yaw is not None:
        return label
    return replace(label, label=f"picture {number}" if label.frame is None else f"frame {label.frame}")


def _relabelled(check: Check, labels: Mapping[str, ViewLabel]) -> Check:
    def new_label(label: ViewLabel) -> ViewLabel:
        neutral = labels.get(label.label, label)  # another avatar's search finds angles of its own
        return replace(label, label=neutral.label, camera=neutral.camera)

    def new_pair(pair: PicturePair | None) -> PicturePair | None:
        return pair and replace(pair, label=new_label(pair.label))

    def new_other(number: int, other: OtherAvatar) -> OtherAvatar:
        return replace(
            other,
            name=f"Avatar {number}",
            seen_in=[labels[label].label for label in other.seen_in if label in labels],
            check=other.check and _relabelled(other.check, labels),
            problem="The panel says why." if other.problem else "",
        )

    return replace(
        check,
        labels=[new_label(label) for label in check.labels],
        extras=list(dict.fromkeys(replace(extra, name=extra.in_reports) for extra in check.extras)),
        others=[new_other(number, other) for number, other in enumerate(check.others, 2)],
        first_pair=new_pair(check.first_pair),
        worst_pair=new_pair(check.worst_pair),
    )
