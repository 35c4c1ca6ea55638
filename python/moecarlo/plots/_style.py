from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart. Markers differ too.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#7F7F7F", "#000000"]
MARKERS = "osD^vP*X"


def prepare(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=(7, 4.2), layout="constrained")[1]
    ax.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    ax.grid(color="#E5E5E5")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)], "markersize": 5}


def legend(ax: Axes, title: str | None = None) -> None:
    """Above the axes, where it hides no data. Labels are users' text, never mathematics."""
    handles, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    # In characters. Long names of bars will take some of it.
    names = max((len(text.get_text()) for text in ax.get_yticklabels()), default=0)
    room = ax.get_position().width * ax.figure.get_figwidth() * 12.5 - max(0, names - 10)
    columns = max(1, int(room // (max(map(len, labels)) + 6)))
    box = ax.legend(
        handles, labels, title=title, ncol=columns, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=9
    )
    for text in [*box.get_texts(), box.get_title()]:
        text.set_parse_math(False)


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return value or "none"
    return "none" if pd.isna(value) else f"{value:.10g}"


def describe(row: pd.Series, keys: Sequence[str], longest: int = 28) -> str:
    """Such as "EP64, 8 requests, placement eplb". Long text keeps its end, where a path has its name."""
    forms = {"ep": "EP{}", "requests_per_gpu": "{} requests", "tokens_per_gpu": "{} tokens"}
    parts = []
    for key in keys:
        text = value_text(row[key])
        text = text if len(text) <= longest else "…" + text[1 - longest :]
        part = forms.get(key, "{}" if key in ("model", "hardware") else f"{key} {{}}").format(text)
        parts.append(part.removesuffix("s") if key in forms and text == "1" else part)
    return ", ".join(parts)
