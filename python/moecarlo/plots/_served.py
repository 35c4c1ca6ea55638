"""Plots of a simulated server."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from moecarlo._colours import COLOURS
from moecarlo._errors import InputError
from moecarlo._keys import LOAD_KEYS
from moecarlo._result import Result, requests_of
from moecarlo.plots._series import Keys, Series, draw_series, rows_with
from moecarlo.plots._style import legend, prepare

LATENCIES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "e2e_ms": "end-to-end latency"}


def _label(latency: str) -> str:
    if latency not in LATENCIES:
        raise InputError(f"latency = {latency!r} is not allowed; it must be one of {', '.join(LATENCIES)}")
    return f"{LATENCIES[latency]} (ms)"


def latencies(point: xr.Dataset, ax: Axes | None = None, *, latency: str = "ttft_ms") -> Axes:
    """The share of a point's requests within each latency, with the median and the 99th percentile marked."""
    label = _label(latency)
    values = rows_with(requests_of(point), latency)[latency]
    percents = np.linspace(0, 100, 1001)
    ax = prepare(ax, label, "requests within it (%)")
    ax.plot(np.percentile(values, percents), percents, color=COLOURS[0])
    for percent, marker in ((50, "o"), (99, "s")):
        value = np.percentile(values, percent)
        ax.plot(value, percent, marker, color=COLOURS[3], label=f"p{percent}: {value:,.1f} ms")
    ax.set_xlim(left=0)
    legend(ax)
    return ax


def latency_against_load(
    data: Result | pd.DataFrame,
    ax: Axes | None = None,
    *,
    latency: str = "ttft_ms",
    colour: Keys = None,
    style: Keys = None,
    panel: Keys = None,
) -> Axes:
    """The median against the requests completed in a second, shaded up to the 99th percentile."""
    label = _label(latency)

    def draw(ax: Axes | None, series: Series) -> Axes:
        ax = prepare(ax, "requests completed per second", label)
        for group, look in series:
            load, median = group["requests_per_s"].to_numpy(), group[f"{latency}_p50"].to_numpy()
            ax.plot(load, median, **look)
            ax.fill_between(load, median, group[f"{latency}_p99"].to_numpy(), color=look["color"], alpha=0.12)
        ax.fill_between([], [], [], color="#7F7F7F", alpha=0.25, linewidth=0, label="median to p99")
        overloads = pd.concat(group for group, _ in series).query("stable == 0")
        if not overloads.empty:
            places = overloads[["requests_per_s", f"{latency}_p50"]].to_numpy().T
            ax.plot(*places, "x", color="black", markersize=9, label="overload")
        if latency != "tpot_ms":  # a queue multiplies it many times
            ax.set_yscale("log")
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        return ax

    rows = rows_with(data, f"{latency}_p50", "; serve gives it")
    along = next((key for key in LOAD_KEYS if key in rows and rows[key].nunique() > 1), "requests_per_s")
    return draw_series(rows, ax, draw, {"colour": colour, "style": style, "panel": panel}, LOAD_KEYS, along)


def rank_batches(point: xr.Dataset, ax: Axes | None = None) -> Axes:
    """The requests in each attention rank's batch over time. With two pools, the ranks that decode come first."""
    if "rank_requests" not in point:
        raise InputError("the point has no ranks' batches, which serve and size make")
    ax = prepare(ax, "time (s)", "attention rank")
    ax.grid(visible=False)
    extent = (0, float(point["time_ms"][-1]) / 1000, point.sizes["rank"] - 0.5, -0.5)
    image = ax.imshow(point["rank_requests"].to_numpy().T, aspect="auto", interpolation="nearest", extent=extent)
    ax.figure.colorbar(image, ax=ax, label="requests in the batch")
    ax.yaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    return ax
