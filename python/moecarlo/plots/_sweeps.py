"""Plots with a line for each series of a sweep."""

from __future__ import annotations

from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from moecarlo._result import Result
from moecarlo._steps import best_first
from moecarlo.plots._series import DASHES, Keys, Series, draw_series, rows_with
from moecarlo.plots._style import doubling_axis, prepare

MOST_SHADED = 8


def _all_rows(series: Series) -> pd.DataFrame:
    return pd.concat([group for group, _ in series])


def imbalance(
    data: Result | pd.DataFrame, ax: Axes | None = None, *, colour: Keys = None, style: Keys = None, panel: Keys = None
) -> Axes:
    """max/mean against the batch, shaded from the median layer-step to the 99th percentile."""

    def draw(ax: Axes | None, series: Series) -> Axes:
        ax = prepare(ax, "tokens per GPU", "max/mean of GPU visits")
        for group, look in series:
            x = group["tokens_per_gpu"].to_numpy()
            ax.plot(x, group["max_over_mean"].to_numpy(), **look)
            if len(series) <= MOST_SHADED:
                low, high = group["max_over_mean_p50"].to_numpy(), group["max_over_mean_p99"].to_numpy()
                ax.fill_between(x, low, high, color=look["color"], alpha=0.12, linewidth=8 if len(x) == 1 else 0)
        if len(series) <= MOST_SHADED:
            ax.fill_between([], [], [], color="#7F7F7F", alpha=0.25, linewidth=0, label="median to p99")
        doubling_axis(ax.xaxis, _all_rows(series)["tokens_per_gpu"])
        ax.set_ylim(bottom=1)
        return ax

    return draw_series(rows_with(data, "max_over_mean"), ax, draw, {"colour": colour, "style": style, "panel": panel})


def roofline(
    data: Result | pd.DataFrame, ax: Axes | None = None, *, colour: Keys = None, style: Keys = None, panel: Keys = None
) -> Axes:
    """Each roof with its ridge, and the points on it at the mean load."""

    def draw(ax: Axes | None, series: Series) -> Axes:
        rows = _all_rows(series)
        ax = prepare(ax, "arithmetic intensity (FLOP/byte)", "roof (TFLOP/s)")
        roofs = rows.drop_duplicates(["peak_tflops", "hbm_tb_per_s"])
        left = min(rows["intensity"].min(), roofs["ridge"].min()) / 2
        right = max(rows["intensity"].max(), roofs["ridge"].max()) * 3
        for roof, dashes in zip(roofs.itertuples(), cycle(DASHES)):
            ridge, peak = roof.ridge, roof.peak_tflops
            name = (
                f"{peak:,g} TFLOP/s, {roof.hbm_tb_per_s:g} TB/s, ridge {ridge:.0f}"
                if len(roofs) <= len(DASHES)
                else None
            )
            ax.plot(
                [left, ridge, right],
                [peak * left / ridge, peak, peak],
                linestyle=dashes,
                color="#444",
                linewidth=1,
                label=name,
            )
            ax.axvline(ridge, color="#999", linewidth=0.8, linestyle=":")
        for group, look in series:
            rings = look | {"linestyle": "none", "markersize": 7, "markerfacecolor": "none"}
            ax.plot(group["intensity"].to_numpy(), group["roof_tflops"].to_numpy(), **rings)
        ax.set(xscale="log", yscale="log", xlim=(left, right))
        ax.set_ylim(top=1.6 * rows["peak_tflops"].max())
        for axis in (ax.xaxis, ax.yaxis):
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
            axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
            axis.set_minor_formatter(NullFormatter())
        return ax

    rows = rows_with(data, "roof_tflops", "; times need a model")
    return draw_series(rows, ax, draw, {"colour": colour, "style": style, "panel": panel})


def throughput(
    data: Result | pd.DataFrame,
    ax: Axes | None = None,
    *,
    baseline: pd.DataFrame | None = None,
    colour: Keys = None,
    style: Keys = None,
    panel: Keys = None,
) -> Axes:
    """Tokens per second per GPU against each user's speed, with the target, and the measured baseline of a Result."""
    measured = data.baseline if baseline is None and isinstance(data, Result) else baseline

    def speeds(rows: pd.DataFrame) -> tuple[object, object]:
        return rows["user_tokens_per_s"].to_numpy(), rows["gpu_tokens_per_s"].to_numpy()

    def draw(ax: Axes | None, series: Series) -> Axes:
        rows = _all_rows(series)
        ax = prepare(ax, "speed per user (tokens/s)", "throughput per GPU (tokens/s)")
        for group, look in series:
            ax.plot(*speeds(group), **look)
        rings = {"linestyle": "none", "markersize": 11, "markerfacecolor": "none", "color": "black"}
        for (ep, group), marker in zip(() if measured is None else measured.groupby("ep"), cycle("osD")):
            ax.plot(*speeds(group), marker=marker, label=f"measured, EP{ep}", **rings)
        too_large = rows[rows["fits"] == 0]
        if not too_large.empty:
            ax.plot(
                *speeds(too_large), "x", color="black", markersize=9 if len(rows) <= 200 else 3, label="does not fit"
            )
        for target in rows["min_user_speed"].dropna().unique() if "min_user_speed" in rows else ():
            ax.axvline(target, color="#444", linewidth=1, linestyle="--", label=f"target, {target:g} tokens/s")
        ax.set_ylim(0, 1.06 * ax.dataLim.ymax)
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        return ax

    rows = rows_with(data, "step_ms", "; give time_model = kernels, baseline or rest_ms")
    if isinstance(data, Result) and not data.deployments.empty:  # its prefill points count other tokens
        rows = rows[rows["phase"] == "decode"]
    return draw_series(rows, ax, draw, {"colour": colour, "style": style, "panel": panel})


def best_width(
    data: Result | pd.DataFrame, ax: Axes | None = None, *, colour: Keys = None, style: Keys = None, panel: Keys = None
) -> Axes:
    """At each batch, the EP width that fits in memory and has the highest throughput, or else the least MoE time."""
    rows = rows_with(data, "moe_ms", "; times need a model")
    if "moe_us_per_token" not in rows:  # format 1; at one batch, moe_ms gives the same order
        rows = rows.assign(moe_us_per_token=rows["moe_ms"])

    def draw(ax: Axes | None, series: Series) -> Axes:
        ax = prepare(ax, "tokens per GPU", "best EP width")
        for group, look in series:
            fitting = best_first(group).query("fits != 0")
            best = fitting.drop_duplicates("tokens_per_gpu").sort_values("tokens_per_gpu")
            ax.plot(best["tokens_per_gpu"].to_numpy(), best["ep"].to_numpy(), **look)
        doubling_axis(ax.xaxis, rows["tokens_per_gpu"])
        doubling_axis(ax.yaxis, rows["ep"])
        ax.set_ylim(rows["ep"].min() / 1.3, rows["ep"].max() * 1.3)
        return ax

    return draw_series(rows, ax, draw, {"colour": colour, "style": style, "panel": panel}, drawn=["ep"])
