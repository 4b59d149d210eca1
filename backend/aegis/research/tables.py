"""Rows as Markdown tables, which also read well in a terminal, and as CSV."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict

from aegis.files import spreadsheet
from aegis.research.retrieval import MAX_RANK
from aegis.research.summary import Row

_ABSENT = "-"


def _number(value: float | None, digits: int) -> str:
    return _ABSENT if value is None else f"{value:.{digits}f}"


def _percent(share: float | None) -> str:
    """Rounds to 0 or 100 only for exactly none or all."""
    if share is None:
        return _ABSENT
    return "<1" if 0 < share < 0.005 else ">99" if 0.995 <= share < 1 else f"{100 * share:.0f}"


def _at(curve: Sequence[float], k: int) -> float | None:
    return curve[k - 1] if curve else None


_RANK_1, _RANK_LAST = "Rank 1 %", f"Rank {MAX_RANK} %"
_COLUMNS: dict[str, Callable[[Row], str]] = {
    "Method": lambda row: row.method,
    "Pictures": lambda row: str(row.pictures),
    _RANK_1: lambda row: _percent(_at(row.rank, 1)),
    _RANK_LAST: lambda row: _percent(_at(row.rank, MAX_RANK)),
    "Match %": lambda row: _percent(row.match_rate),
    "Frontal": lambda row: _ABSENT if row.frontal_matches is None else f"{row.frontal_matches}/{row.people}",
    "Similarity": lambda row: _number(row.similarity, 2),
    "SSIM": lambda row: _number(row.ssim, 4),
    "PSNR": lambda row: "inf" if row.psnr is None and row.ssim is not None else _number(row.psnr, 2),
    "Age diff.": lambda row: _number(row.age_difference, 2),
    "Race %": lambda row: _percent(row.race),
    "Gender %": lambda row: _percent(row.gender),
    "Emotion %": lambda row: _percent(row.emotion),
    "L2 norm": lambda row: _number(row.norm, 1),
}


def escape(text: str) -> str:
    """Escapes a name for Markdown."""
    return re.sub(r"([\\`*\[\]<|&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def markdown(cells: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    lines = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return ["| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |" for line in lines]


def measures_table(rows: Sequence[Row]) -> list[str]:
    """The paper's columns, without those that are empty, and a last row for chance."""
    columns = {name: [cell(row) for row in rows] for name, cell in _COLUMNS.items()}
    columns["Method"] = [escape(method) for method in columns["Method"]]
    chance = rows[-1].chance
    blind = {"Method": "Chance", _RANK_1: _percent(_at(chance, 1)), _RANK_LAST: _percent(_at(chance, MAX_RANK))}
    shown = [[name, *cells, blind.get(name, "")] for name, cells in columns.items() if set(cells) != {_ABSENT}]
    return markdown(list(zip(*shown)))


def transfer_table(rows: Sequence[Row]) -> list[str]:
    judges = list(dict.fromkeys(row.evaluated_on for row in rows))
    cells: dict[tuple[str, str, str], list[str]] = {}
    for row in rows:
        shares = (_at(row.rank, 1), _at(row.rank, MAX_RANK), row.match_rate)
        names = escape(row.masked_on), row.method, str(row.pictures)
        cells.setdefault(names, []).append(" / ".join(map(_percent, shares)))
    blind = " / ".join(_percent(_at(rows[-1].chance, k)) for k in (1, MAX_RANK))
    return markdown(
        [
            ["Masked on", "Method", "Pictures", *map(escape, judges)],
            *([*names, *values] for names, values in cells.items()),
            ["", "Chance", "", *[blind] * len(judges)],
        ]
    )


def notes(rows: Sequence[Row]) -> list[str]:
    """Caveats under a table: pictures left out, faces lost, and measures not taken."""
    lines = []
    for row in rows:
        name = escape(row.method) + (f" on {escape(row.masked_on)}" if row.masked_on else "")
        if row.without_face:
            lines.append(f"{name}: pictures left out, since the detector finds no face: {row.without_face}.")
        if row.faces_lost:
            lines.append(f"{name}: faces that the detector lost, aligned as in their originals: {row.faces_lost}.")
        if row.threshold is None:
            lines.append(f"{escape(row.evaluated_on)} has no threshold, so no match rate. See `aegis calibrate`.")
        if row.method == "Unmasked" and row.match_rate is not None and row.match_rate < 0.5:
            lines.append(
                f"{escape(row.evaluated_on)} matches under half of the unmasked pictures, so its low rates show "
                "little. Check that the references show the right people."
            )
    if absent := [trait for trait in ("race", "gender", "emotion") if all(getattr(row, trait) is None for row in rows)]:
        lines.append(f"Not measured, for lack of a model or of originals: {', '.join(absent)}.")
    return [f"- {line}" for line in dict.fromkeys(lines)]


def encode_csv(rows: Sequence[Row]) -> bytes:
    records = []
    for row in rows:
        record = asdict(row)
        for curve in ("rank", "chance"):
            values = record.pop(curve)
            record |= {f"{curve}_{k}": _at(values, k) for k in range(1, MAX_RANK + 1)}
        records.append(record)
    return spreadsheet.encode_csv(records)
