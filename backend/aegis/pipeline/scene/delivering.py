"""Delivers an avatar that Blender holds, if it passes: a new folder under its alias, with a certificate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.pipeline.delivery.aliases import note_alias
from aegis.pipeline.delivery.certificate import CERTIFICATE_NAME, Pass
from aegis.pipeline.delivery.portraits import portraits
from aegis.pipeline.scene.exporting import Export, Exporter
from aegis.pipeline.session import head_of


@dataclass(frozen=True)
class Source:
    """What the key says of an avatar."""

    alias: str | None  # that it has been given before
    name: str
    files: Sequence[str]


def deliver(exporter: Exporter, source: Source, parent: Path, progress: Progress) -> tuple[Export, str | None]:
    """Returns the export, whose path is the new folder in `parent`, and the alias. Without a pass there is neither."""
    check_output(parent / "folder" / CERTIFICATE_NAME, ())
    draft = exporter.draft_in_own_format()
    verification = draft.verdicts[0].to_json() if draft.verdicts else exporter.earlier.standing_pass
    if draft.label or verification is None:
        return Export([], draft.label, draft.verdicts), None
    avatar = exporter.avatar
    masked = avatar.mask.apply(avatar.original).gaussians
    head = exporter.session.subject.head if draft.verdicts else head_of(masked, avatar.settings)
    verified = Pass(exporter.own_file, draft.paths[0], verification, portraits(masked, head))
    progress("Saving", 0, 1)  # the last chance to cancel
    alias = note_alias(source.alias, source.name, source.files).alias
    folders = (parent / (alias if number == 1 else f"{alias}-{number}") for number in count(1))
    folder = next(candidate for candidate in folders if not candidate.exists())
    write_atomically({folder / path: contents for path, contents in verified.delivered_as(alias).items()})
    return Export([folder], None, draft.verdicts), alias
