"""The report's charts. Recognizers' names are in the page, as text, and not in the charts."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aegis.core.types import Array

_UNMASKED, _MASKED, _THRESHOLD = "#8a8f98", "#1f6fd0", "#c62828"
_CELL, _ORBIT_CELL = 0.2, 0.4  # radians


def recognizer_charts(views: Sequence[dict[str, Any]], name: str, threshold: float | None) -> bytes:
    """A PNG of one recognizer's histogram, timeline and, where the views have angles, heat map."""
    before, after = (np.array([view["recognizers"][name][key] for view in views], float) for key in ("before", "after"))
    angles = np.array([(view["yaw"], view["pitch"]) for view in views], float)  # (V, 2); NaN where unknown
    mapped = ~np.isnan(after + angles[:, 0])
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    histogram, timeline, *heat_map = figure.subplots(1, 3 if mapped.any() else 2)
    _draw_histogram(histogram, before, after, threshold)
    _draw_timeline(timeline, [view["frame"] for view in views], before, after, threshold)
    if heat_map:
        _draw_heat_map(heat_map[0], angles[mapped], after[mapped], threshold)
    figure.legend(*histogram.get_legend_handles_labels(), loc="outside lower left", ncols=3, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def _draw_histogram(axes: Axes, before: Array, after: Array, threshold: float | None) -> None:
    edges = np.arange(np.floor(20 * np.nanmin([0, *before, *after])), 22) / 20
    for values, colour, label in ((before, _UNMASKED, "unmasked"), (after, _MASKED, "masked")):
        axes.stairs(
            np.histogram(values[~np.isnan(values)], edges)[0], edges, fill=True, alpha=0.7, color=colour, label=label
        )
    if threshold is not None:
        axes.axvline(threshold, color=_THRESHOLD, linestyle="--", label="threshold: a match from here up")
    axes.set(title="Similarity to the owner", xlabel="similarity", ylabel="views")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_timeline(axes: Axes, frames: list[int | None], before: Array, after: Array, threshold: float | None) -> None:
    timed = None not in frames and len(set(frames)) > 1
    times = np.array(frames) if timed else np.arange(1, len(frames) + 1)
    style = ".-" if timed and len(set(frames)) == len(frames) else "."
    axes.plot(times, before, style, color=_UNMASKED)
    axes.plot(times, after, style, color=_MASKED)
    if threshold is not None:
        axes.axhline(threshold, color=_THRESHOLD, linestyle="--")
    axes.set(title="Timeline", xlabel="frame" if timed else "view", ylabel="similarity")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_heat_map(axes: Axes, angles: Array, after: Array, threshold: float | None) -> None:
    on_orbit = np.allclose(angles, np.rint(angles / _ORBIT_CELL) * _ORBIT_CELL)
    cell = _ORBIT_CELL if on_orbit else _CELL
    cells = np.rint(angles / cell).astype(int)
    reach = max(2, np.abs(cells).max())
    highest = np.full((2 * reach + 1, 2 * reach + 1), np.nan)  # (pitch, yaw)
    np.fmax.at(highest, (cells[:, 1] + reach, cells[:, 0] + reach), after)
    edges = (np.arange(-reach, reach + 2) - 0.5) * cell
    if threshold is None:
        mesh = axes.pcolormesh(edges, edges, highest, cmap="Purples")
    else:
        mesh = axes.pcolormesh(edges, edges, highest, cmap="RdBu_r", norm=CenteredNorm(threshold, 0.6))
        axes.plot(*(cells[after >= threshold] * cell).T, "x", color="black")
    axes.set(title="Masked, by angle (x: matched)", xlabel="yaw (rad)", ylabel="pitch (rad)", facecolor="#d4d4d4")
    axes.figure.colorbar(mesh, ax=axes, label="highest similarity")
