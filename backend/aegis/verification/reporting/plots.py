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

_UNMASKED_COLOUR = "#8a8f98"
_MASKED_COLOUR = "#1f6fd0"
_THRESHOLD_COLOUR = "#c62828"
_EMPTY_CELL_COLOUR = "#d4d4d4"

_BINS_PER_UNIT = 20  # of similarity
_CELL = 0.2  # radians
_ORBIT_CELL = 0.4
_MIN_CELLS_FROM_CENTRE = 2
_COLOUR_RANGE = 0.6  # of similarity, to either side of the threshold


def recognizer_charts(views: Sequence[dict[str, Any]], name: str, threshold: float | None) -> bytes:
    """A PNG of one recognizer's histogram, timeline and, where the views have angles, heat map."""
    scores = [view["recognizers"][name] for view in views]
    before = np.array([score["before"] for score in scores], float)  # (V,); NaN without a face
    after = np.array([score["after"] for score in scores], float)
    angles = np.array([(view["yaw"], view["pitch"]) for view in views], float)  # (V, 2); NaN where unknown
    on_map = ~np.isnan(after) & ~np.isnan(angles[:, 0])
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    charts = figure.subplots(1, 3 if on_map.any() else 2)
    histogram, timeline = charts[:2]
    _draw_histogram(histogram, before, after, threshold)
    _draw_timeline(timeline, [view["frame"] for view in views], before, after, threshold)
    if on_map.any():
        _draw_heat_map(charts[2], angles[on_map], after[on_map], threshold)
    figure.legend(*histogram.get_legend_handles_labels(), loc="outside lower left", ncols=3, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def _draw_histogram(axes: Axes, before: Array, after: Array, threshold: float | None) -> None:
    first_bin = np.floor(_BINS_PER_UNIT * np.nanmin([0, *before, *after]))
    edges = np.arange(first_bin, _BINS_PER_UNIT + 2) / _BINS_PER_UNIT  # to one bin beyond 1
    for values, colour, label in ((before, _UNMASKED_COLOUR, "unmasked"), (after, _MASKED_COLOUR, "masked")):
        counts, _ = np.histogram(values[~np.isnan(values)], edges)
        axes.stairs(counts, edges, fill=True, alpha=0.7, color=colour, label=label)
    if threshold is not None:
        axes.axvline(threshold, color=_THRESHOLD_COLOUR, linestyle="--", label="threshold: a match from here up")
    axes.set(title="Similarity to the owner", xlabel="similarity", ylabel="views")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_timeline(axes: Axes, frames: list[int | None], before: Array, after: Array, threshold: float | None) -> None:
    by_frame = None not in frames and len(set(frames)) > 1
    times = np.array(frames) if by_frame else np.arange(1, len(frames) + 1)
    one_view_per_frame = by_frame and len(set(frames)) == len(frames)
    style = ".-" if one_view_per_frame else "."
    axes.plot(times, before, style, color=_UNMASKED_COLOUR)
    axes.plot(times, after, style, color=_MASKED_COLOUR)
    if threshold is not None:
        axes.axhline(threshold, color=_THRESHOLD_COLOUR, linestyle="--")
    axes.set(title="Timeline", xlabel="frame" if by_frame else "view", ylabel="similarity")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_heat_map(axes: Axes, angles: Array, after: Array, threshold: float | None) -> None:
    on_orbit = np.allclose(angles, np.rint(angles / _ORBIT_CELL) * _ORBIT_CELL)
    cell = _ORBIT_CELL if on_orbit else _CELL
    cells = np.rint(angles / cell).astype(int)
    reach = max(_MIN_CELLS_FROM_CENTRE, np.abs(cells).max())
    highest = np.full((2 * reach + 1, 2 * reach + 1), np.nan)  # (pitch, yaw)
    np.fmax.at(highest, (cells[:, 1] + reach, cells[:, 0] + reach), after)
    edges = (np.arange(-reach, reach + 2) - 0.5) * cell
    if threshold is None:
        mesh = axes.pcolormesh(edges, edges, highest, cmap="Purples")
    else:
        mesh = axes.pcolormesh(edges, edges, highest, cmap="RdBu_r", norm=CenteredNorm(threshold, _COLOUR_RANGE))
        matched_yaws, matched_pitches = (cells[after >= threshold] * cell).T
        axes.plot(matched_yaws, matched_pitches, "x", color="black")
    axes.set(title="Masked, by angle (x: matched)", xlabel="yaw (rad)", ylabel="pitch (rad)")
    axes.set_facecolor(_EMPTY_CELL_COLOUR)
    axes.figure.colorbar(mesh, ax=axes, label="highest similarity")
