"""The avatars that the benchmark masks."""

import csv
from dataclasses import dataclass
from pathlib import Path

from benchmarks.release import SHARED


@dataclass(frozen=True)
class BenchmarkSubject:
    name: str
    path: Path
    # Of a real person's head. The gallery has another photo of them under the same name.
    gender: str | None = None
    ethnicity: str | None = None
    repaint_with: Path | None = None  # an avatar whose rows stand for the same places on a face


def shared_subjects() -> list[BenchmarkSubject]:
    with (SHARED / "heads/people.csv").open(encoding="utf-8-sig") as lines:
        heads = [
            BenchmarkSubject(row["id"], SHARED / f"heads/{row['id']}.ply", row["gender"], row["ethnicity"])
            for row in csv.DictReader(lines)
        ]
    paths = {name: SHARED / f"avatars/{name}.zip" for name in ("james", "nyx", "ink", "statue")}
    paths["flame"] = SHARED / "flame/avatar"
    avatars = [
        BenchmarkSubject(name, path, repaint_with=paths["james" if name == "nyx" else "nyx"])
        for name, path in paths.items()
    ]
    return heads + avatars
