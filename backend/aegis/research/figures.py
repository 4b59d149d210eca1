"""Plots and picture sheets, each as the bytes of a file."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from aegis.core.types import Array
from aegis.research.calibration import Scores
from aegis.research.summary import Row
from aegis.views.sampling import ORBIT_ANGLES

_MATCH, _NO_MATCH, _UNJUDGED = "#c62828", "#1f6fd0", "#6b7078"
_ANGLES = sorted({yaw for yaw, _ in ORBIT_ANGLES})


@contextmanager
def _drawing(
    buffer: io.BytesIO, rows: int, columns: int, cell: tuple[float, float], kind: str = "png"
) -> Iterator[Array]:
    """A grid (rows, columns) of axes, which is saved afterwards. Names with dollar signs stay text."""
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(columns * cell[0] + 0.4, rows * cell[1] + 0.4), layout="constrained")
        yield np.array(figure.subplots(rows, columns, squeeze=False))
        figure.savefig(buffer, format=kind, dpi=110, pil_kwargs={"quality": 88})


def rank_curves(groups: Mapping[str, Sequence[Row]]) -> bytes:
    with _drawing(buffer := io.BytesIO(), len(groups), 1, (7.5, 3.3)) as grid:
        for axes, (title, rows) in zip(grid.flat, groups.items()):
            for number, row in enumerate(rows):
                label = row.method + (f", on {row.masked_on}" if row.masked_on not in ("", row.evaluated_on) else "")
                axes.plot(*_curve(row.rank), "-" if number < 10 else "-.", label=f" {label}")
            axes.plot(*_curve(rows[-1].chance), ":", color="black", label=" Chance")
            axes.set(title=title, xlabel="k", ylabel="found within rank k (%)", ylim=(-2, 102))
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8)
    return buffer.getvalue()


def _curve(shares: Sequence[float]) -> tuple[Array, Array]:
    return np.arange(1, len(shares) + 1), 100 * np.array(shares)


def histograms(panels: Mapping[str, tuple[Mapping[str, Sequence[float]], float | None]]) -> bytes:
    """For each title, the similarities of each method, and the threshold."""
    with _drawing(buffer := io.BytesIO(), len(panels), 1, (7.5, 2.8)) as grid:
        for axes, (title, (series, threshold)) in zip(grid.flat, panels.items()):
            for label, values in series.items():
                axes.hist(np.clip(values, -1, 1), np.linspace(-1, 1, 51).tolist(), alpha=0.55, label=f" {label}")
            if threshold is not None:
                axes.axvline(threshold, color=_MATCH, linestyle="--", label=" Threshold")
            axes.set(title=title, xlabel="similarity to the references", ylabel="pictures")
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return buffer.getvalue()


def error_curves(scores: Mapping[str, Scores], chosen: Mapping[str, float]) -> bytes:
    thresholds = np.linspace(-0.3, 1, 521)
    with _drawing(buffer := io.BytesIO(), len(scores), 2, (4.2, 2.8)) as grid:
        for (spread, errors), (name, each) in zip(grid, scores.items()):
            kinds = zip(
                (each.impostor, each.genuine), each.rates(thresholds), ("two people", "one person"), ("FAR", "FRR")
            )
            for similarities, rates, pairs, rate in kinds:
                spread.hist(similarities, thresholds[::8], density=True, alpha=0.6, label=pairs)
                errors.semilogy(thresholds, 100 * np.where(rates > 0, rates, np.nan), label=rate)
            errors.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
            for axes, measure in ((spread, "density"), (errors, "%")):
                axes.axvline(chosen[name], color=_MATCH, linestyle="--", label=f"{chosen[name]:.4f}")
                axes.set(title=name, xlabel="similarity", ylabel=measure)
                axes.legend(frameon=False)
    return buffer.getvalue()


def by_angle(series: Mapping[str, Array], threshold: float | None, title: str) -> bytes:
    """Similarities (avatars, views of the pose grid), as means over the views equally far from the front."""
    angles = np.hypot(*np.array(ORBIT_ANGLES).T).round(2)
    with _drawing(buffer := io.BytesIO(), 1, 1, (7.5, 3.0)) as grid:
        axes = grid[0, 0]
        for label, values in series.items():
            rings = {angle: np.ma.masked_invalid(values[:, angles == angle]) for angle in np.unique(angles)}
            means = {angle: ring.mean() for angle, ring in rings.items() if ring.count()}
            axes.plot(list(means), list(means.values()), "o-", label=label)
        if threshold is not None:
            axes.axhline(threshold, color=_MATCH, linestyle="--", label="Threshold")
        axes.set(title=title, xlabel="angle from the front (rad)", ylabel="mean similarity to the references")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return buffer.getvalue()


def pose_grids(panels: Mapping[str, tuple[Array, Sequence[float | None]]], threshold: float | None) -> bytes:
    """For each title, the mosaic of the pose grid and its similarities. A red frame marks a match."""
    rows = 1 if len(panels) < 3 else 2
    with _drawing(buffer := io.BytesIO(), rows, -(-len(panels) // rows), (4.4, 4.3), "jpg") as grid:
        cells = list(grid.flat)
        if len(cells) > len(panels):
            cells.pop(grid.shape[1]).remove()  # below the unmasked grid, so that like methods share a column
        for axes, (title, (mosaic, similarities)) in zip(cells, panels.items()):
            _draw_pose_grid(axes, mosaic, similarities, threshold)
            axes.set(title=title, xlabel="yaw (rad)", ylabel="pitch (rad)", xticks=_ANGLES, yticks=_ANGLES)
    return buffer.getvalue()


def _draw_pose_grid(axes: Axes, mosaic: Array, similarities: Sequence[float | None], threshold: float | None) -> None:
    half = (_ANGLES[1] - _ANGLES[0]) / 2
    edge, inner = _ANGLES[-1] + half, 0.95 * half
    axes.imshow(mosaic, extent=(-edge, edge, -edge, edge))
    for (yaw, pitch), value in zip(ORBIT_ANGLES, similarities):
        colour = _UNJUDGED if value is None or threshold is None else _MATCH if value >= threshold else _NO_MATCH
        corner = (yaw - inner, pitch - inner)
        if colour == _MATCH:
            axes.add_patch(Rectangle(corner, 2 * inner, 2 * inner, fill=False, edgecolor=colour, linewidth=1.5))
        label = {"facecolor": colour, "edgecolor": "none", "pad": 1}
        axes.text(
            *corner, "no face" if value is None else f"{value:.2f}", color="white", size=7, va="bottom", bbox=label
        )


def sheet(pictures: Mapping[str, Mapping[str, Array]]) -> bytes:
    """A row for each avatar and a column for each method."""
    methods = list(dict.fromkeys(method for row in pictures.values() for method in row))
    with _drawing(buffer := io.BytesIO(), len(pictures), len(methods), (1.7, 1.7), "jpg") as grid:
        for line, (avatar, row) in zip(grid, pictures.items()):
            for axes, method in zip(line, methods):
                axes.set(xticks=[], yticks=[], frame_on=False)
                if method in row:
                    axes.imshow(row[method])
            line[0].set_ylabel(avatar)
        for axes, method in zip(grid[0], methods):
            axes.set_title(method, size=8)
    return buffer.getvalue()
