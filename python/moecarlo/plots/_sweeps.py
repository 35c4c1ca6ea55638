from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator, StrMethodFormatter

from moecarlo._result import Result, axes_of
from moecarlo.plots._style import COLOURS, describe, legend, prepare, style

BATCH_KEYS = ("requests_per_gpu", "tokens_per_gpu")
CAUSES = ("sampling", "correlation", "placement_error", "staleness", "dispatch_error")
MOST_BARS = 30


def _rows(data: Result | pd.DataFrame, needed: str, remedy: str = "") -> pd.DataFrame:
    rows = data.summary if isinstance(data, Result) else data
    rows = rows[rows[needed].notna()]
    if rows.empty:
        raise ValueError(f"no point has {needed}{remedy}")
    return rows


def _series(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Groups of rows that differ only in batch, each with its look.

    Where that would be more groups than there are colours, fewer keys split them, and their points are not joined.
    """
    keys = [key for key in axes_of(rows) if key not in BATCH_KEYS] or ["ep"]
    while keys and len(rows[keys].drop_duplicates()) > len(COLOURS):
        others = [key for key in keys if key != "ep"]
        keys.remove(others[-1] if others else "ep")
    groups = rows.groupby(keys if len(keys) > 1 else keys[0], sort=False, dropna=False) if keys else [("", rows)]
    for index, (_, group) in enumerate(groups):
        look = style(index) | {"label": describe(group.iloc[0], keys) or "all points"}
        if not group["tokens_per_gpu"].is_unique:
            look |= {"linestyle": "none", "markersize": 3 if len(rows) > 200 else 5, "alpha": 0.6}
        yield group.sort_values("tokens_per_gpu"), look


def imbalance(data: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """max/mean against the batch for each EP width, shaded from the median layer-step to the 99th percentile."""
    rows = _rows(data, "max_over_mean")
    ax = prepare(ax, "tokens per GPU", "max/mean of GPU visits")
    shaded = False
    for group, look in _series(rows):
        x = group["tokens_per_gpu"].to_numpy()
        ax.plot(x, group["max_over_mean"].to_numpy(), **look)
        if "linestyle" not in look:
            low, high = group["max_over_mean_p50"].to_numpy(), group["max_over_mean_p99"].to_numpy()
            ax.fill_between(x, low, high, color=look["color"], alpha=0.12, linewidth=8 if len(x) == 1 else 0)
            shaded = True
    if shaded:
        ax.fill_between([], [], [], color="#7F7F7F", alpha=0.25, linewidth=0, label="median to p99")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if rows["tokens_per_gpu"].nunique() <= 8:
        ax.set_xticks(rows["tokens_per_gpu"].unique())
    ax.set_ylim(bottom=1)
    legend(ax)
    return ax


def roofline(data: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each roof with its ridge, and the points on it at the mean load."""
    rows = _rows(data, "roof_tflops", "; times need a model")
    ax = prepare(ax, "arithmetic intensity (FLOP/byte)", "roof (TFLOP/s)")
    roofs = rows.drop_duplicates(["peak_tflops", "hbm_tb_per_s"]).head(4)
    left = min(rows["intensity"].min(), roofs["ridge"].min()) / 2
    right = max(rows["intensity"].max(), roofs["ridge"].max()) * 3
    for (_, roof), dashes in zip(roofs.iterrows(), ("-", "--", "-.", ":"), strict=False):
        ridge, peak = roof["ridge"], roof["peak_tflops"]
        name = f"{describe(roof, ['hardware'], 16)}, ridge {ridge:.0f}"
        ax.plot([left, ridge, right], [peak * left / ridge, peak, peak], dashes, color="#444", linewidth=1, label=name)
        ax.axvline(ridge, color="#999", linewidth=0.8, linestyle=":")
    for group, look in _series(rows):
        look |= {"linestyle": "none", "markersize": look["markersize"] + 2, "markerfacecolor": "none"}
        ax.plot(group["intensity"].to_numpy(), group["roof_tflops"].to_numpy(), **look)
    ax.set(xscale="log", yscale="log", xlim=(left, right))
    ax.set_ylim(top=1.6 * rows["peak_tflops"].max())
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    legend(ax)
    return ax


def throughput(data: Result | pd.DataFrame, ax: Axes | None = None, *, baseline: pd.DataFrame | None = None) -> Axes:
    """Tokens per second per GPU against each user's speed, with the measured baseline of a Result."""
    rows = _rows(data, "step_ms", "; give baseline or rest_ms")
    ax = prepare(ax, "speed per user (tokens/s)", "throughput per GPU (tokens/s)")
    for group, look in _series(rows):
        ax.plot(group["user_tokens_per_s"].to_numpy(), group["gpu_tokens_per_s"].to_numpy(), **look)
    if baseline is None and isinstance(data, Result):
        baseline = data.baseline
    rings = {"linestyle": "none", "marker": "o", "markersize": 11, "markerfacecolor": "none"}
    if baseline is not None and not baseline.empty:
        name = "measured" + (f", EP{baseline['ep'].iloc[0]}" if baseline["ep"].nunique() == 1 else "")
        speeds = baseline["user_tokens_per_s"].to_numpy(), baseline["gpu_tokens_per_s"].to_numpy()
        ax.plot(*speeds, color="black", label=name, **rings)
    too_large = rows[rows["fits"] == 0]
    if not too_large.empty:
        speeds = too_large["user_tokens_per_s"].to_numpy(), too_large["gpu_tokens_per_s"].to_numpy()
        ax.plot(*speeds, "x", color="black", markersize=9 if len(rows) <= 200 else 3, label="does not fit")
    ax.set_ylim(0, 1.06 * ax.dataLim.ymax)
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    legend(ax)
    return ax


def _stack(ax: Axes | None, rows: pd.DataFrame, parts: Sequence[tuple[str, str]], x_label: str) -> Axes:
    """A bar for each row, or for evenly spaced ones if there are many. Negative parts stack to the left.

    Bars are named by their keys, or by their rows' numbers where the keys would leave no room for the bars.
    """
    keys = axes_of(rows) or ["ep", "requests_per_gpu"]
    shown = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, min(len(rows), MOST_BARS)).round().astype(int))]
    own_figure = ax is None
    ax = prepare(ax, x_label, "")
    if own_figure:
        ax.figure.set_figheight(1.4 + 0.22 * max(4, len(shown)))
    places = np.arange(len(shown))
    ends = np.zeros((2, len(shown)))
    for (column, label), colour in zip(parts, COLOURS, strict=False):
        values = shown[column].to_numpy(dtype=float)
        side = (values < 0).astype(int)
        ax.barh(places, values, 0.72, left=ends[side, places], color=colour, label=label)
        ends[side, places] += values
    names = [describe(row, keys, 18) for _, row in shown.iterrows()]
    if max(map(len, names)) > 9 * ax.figure.get_figwidth():
        names = [f"point {number}" for number in shown.index]
    ax.set_yticks(places, names, fontsize=8.5)
    for text in ax.get_yticklabels():
        text.set_parse_math(False)
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlim(1.05 * ends[1].min(), 1.05 * ends[0].max() or 1)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.grid(visible=False, axis="y")
    legend(ax, f"{len(shown)} of {len(rows):,} points" if len(shown) < len(rows) else None)
    return ax


def time_split(data: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The experts' and the exchange's time, each split into the mean GPU's and what imbalance adds."""
    rows = _rows(data, "imbalance_ms", "; times need a model")
    owed = rows.get("imbalance_exchange_ms", 0.0)  # results of format 1 lack it
    rows = rows.assign(imbalance_exchange_ms=owed, even_exchange_ms=rows["exchange_ms"] - owed)
    parts = [("mean_gpu_ms", "balanced"), ("imbalance_ms", "imbalance")]
    further = {"even_exchange_ms": "exchange", "imbalance_exchange_ms": "its imbalance"}
    for column, label in (further | {"rebalance_ms_per_step": "rebalancing"}).items():
        if (rows[column] > 0).any():
            parts.append((column, label))
    return _stack(ax, rows, parts, "time per step (ms)")


def causes(explained: pd.DataFrame, ax: Axes | None = None, *, in_ms: bool = False) -> Axes:
    """The rows of `moecarlo.table("explain", ...)` as stacked bars."""
    parts = [(f"{cause}_ms" if in_ms else cause, cause.replace("_", " ")) for cause in CAUSES]
    label = "added to experts and exchange (ms per step)" if in_ms else "added to max/mean"
    both = {f"{cause}_ms": explained[f"{cause}_ms"] + explained.get(f"{cause}_exchange_ms", 0) for cause in CAUSES}
    return _stack(ax, _rows(explained.assign(**both), parts[0][0]), parts, label)
