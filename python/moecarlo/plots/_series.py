"""Gives every key that varies a colour, a style or a panel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from moecarlo._colours import COLOURS
from moecarlo._errors import InputError
from moecarlo._keys import BATCH_KEYS, axes_of, labels
from moecarlo._result import Result
from moecarlo.plots._style import legend

Keys = str | Sequence[str] | None
Look = dict[str, Any]
Series = list[tuple[pd.DataFrame, Look]]
# Draws one panel.
Draw = Callable[[Axes | None, Series], Axes]

MARKERS = "osD^vP*X"
DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))
MOST_PANELS = 12
MOST_IN_LEGEND = 16


def rows_with(data: Result | pd.DataFrame, needed: str, remedy: str = "") -> pd.DataFrame:
    rows = data.summary if isinstance(data, Result) else data
    if needed not in rows or rows[needed].isna().all():
        raise ValueError(f"no point has {needed}{remedy}")
    return rows[rows[needed].notna()]


def _count(rows: pd.DataFrame, keys: list[str]) -> int:
    return len(rows[keys].drop_duplicates()) if keys else 1


def _assign(rows: pd.DataFrame, keys: list[str], asked: dict[str, Keys], may_add_panels: bool) -> dict[str, list[str]]:
    """Each key that was not asked for goes to the first channel with room. Colours never run out."""
    channels = {name: [own] if isinstance(own, str) else list(own or ()) for name, own in asked.items()}
    for name, own in channels.items():
        for key in own:
            if key not in rows:
                raise InputError(
                    f"{name} = {key!r} is not a column; the keys that vary are {', '.join(keys) or 'none'}"
                )
    if channels["panel"] and not may_add_panels:
        raise InputError("panel makes a figure of its own, so leave ax out")
    room = {"colour": len(COLOURS), "style": len(MARKERS), "panel": MOST_PANELS if may_add_panels else 0}
    for key in keys:
        taken = [one for own in channels.values() for one in own]
        if taken and _count(rows, [*taken, key]) == _count(rows, taken):
            continue
        free = (name for name in room if asked[name] is None and _count(rows, [*channels[name], key]) <= room[name])
        channels[next(free, "colour")].append(key)
    return channels


def _colours(names: list[str]) -> dict[str, Look]:
    many = plt.get_cmap("turbo").resampled(len(names))
    return {name: {"color": COLOURS[i] if len(names) <= len(COLOURS) else many(i)} for i, name in enumerate(names)}


def _styles(names: list[str]) -> dict[str, Look]:
    return {
        name: {"marker": MARKERS[i % len(MARKERS)], "linestyle": DASHES[i % len(DASHES)]}
        for i, name in enumerate(names)
    }


def _panels(count: int) -> list[Axes]:
    columns = min(count, 2 if count <= 4 else 3)
    lines = math.ceil(count / columns)
    grid = plt.subplots(lines, columns, figsize=(5 * columns, 0.6 + 3.8 * lines), layout="constrained", squeeze=False)[
        1
    ]
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def _legend_entries(looks: dict[str, Look]) -> list[Line2D]:
    names = [name for name in looks if name]
    shown = np.unique(np.linspace(0, len(names) - 1, min(len(names), MOST_IN_LEGEND)).round().astype(int))
    return [Line2D([], [], **({"color": "#444"} | looks[names[i]]), label=names[i]) for i in shown]


def draw_series(
    rows: pd.DataFrame,
    ax: Axes | None,
    draw: Draw,
    asked: dict[str, Keys],
    drawn: Sequence[str] = (),
    along: str = "tokens_per_gpu",
) -> Axes:
    """Returns the first panel. A series is sorted `along` a column, and the batch and the `drawn` keys vary in it."""
    keys = [key for key in axes_of(rows) if key not in (*BATCH_KEYS, *drawn)]
    channels = _assign(rows, keys, asked, ax is None)
    if not any(channels.values()) and not drawn:
        channels["colour"] = ["ep"]
    names = pd.DataFrame({name: labels(rows, own) for name, own in channels.items()})
    colours, styles = _colours(list(names["colour"].unique())), _styles(list(names["style"].unique()))
    if not channels["style"]:  # markers then repeat the colours, for readers who cannot see those
        colours = {name: look | {"marker": MARKERS[i % len(MARKERS)]} for i, (name, look) in enumerate(colours.items())}
    titles = list(names["panel"].unique())
    panels: list[Axes | None] = list(_panels(len(titles))) if channels["panel"] else [ax]
    for index, title in enumerate(titles):
        series = []
        for (colour, style), own in names[names["panel"] == title].groupby(["colour", "style"], sort=False):
            label = ", ".join(filter(None, (colour, style))) or "all points"
            look = styles[style] | colours[colour] | {"markersize": 5, "label": label}
            series.append((rows.iloc[own.index].sort_values(along), look))
        panel = panels[index] = draw(panels[index], series)
        in_series = {look["label"] for _, look in series}
        others = [one for one in panel.get_legend_handles_labels()[0] if one.get_label() not in in_series]
        if title:
            panel.annotate(
                title, (0.5, 0.99), xycoords="axes fraction", ha="center", va="top", weight="bold", parse_math=False
            )
        sampled = f"{MOST_IN_LEGEND} of {len(colours):,} colours" if len(colours) > MOST_IN_LEGEND else None
        legend(panel, sampled, _legend_entries(colours) + _legend_entries(styles) + others)
    return panels[0]
