from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator, StrMethodFormatter


def prepare(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(7, 4.2), layout="constrained")[1]
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.grid(color="#E5E5E5")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, title: str | None = None, entries: Sequence[Any] = ()) -> None:
    """Above the axes, where it hides no data. Labels are users' text, never mathematics."""
    handles = list(entries) or ax.get_legend_handles_labels()[0]
    labels = [handle.get_label() for handle in handles]
    if not labels:
        return
    # In characters. Long names of bars will take some of it.
    names = max((len(text.get_text()) for text in ax.get_yticklabels()), default=0)
    room = ax.get_position().width * ax.figure.get_figwidth() * 12.5 - max(0, names - 10)
    columns = max(1, int(room // (max(map(len, labels)) + 6)))
    options = {"ncol": columns, "loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False, "fontsize": 9}
    # Matplotlib would drop a label that starts with an underscore.
    box = ax.legend(
        handles, [f" {label}" if label.startswith("_") else label for label in labels], title=title, **options
    )
    for text in [*box.get_texts(), box.get_title()]:
        text.set_parse_math(False)


def doubling_axis(axis: Axis, values: Iterable[float]) -> None:
    """A logarithmic axis with ticks at those of the values that are far enough apart to read."""
    least_gap = 0.09  # of the axis
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log", base=2)
    ordered = sorted(set(values))
    ticks = ordered[:1]
    for value in ordered[1:]:
        if math.log(value / ticks[-1]) >= least_gap * math.log(ordered[-1] / ordered[0]):
            ticks.append(value)
    axis.set_ticks(ticks)
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axis.set_minor_locator(NullLocator())
