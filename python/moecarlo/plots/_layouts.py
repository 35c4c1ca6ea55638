"""Layouts of the same GPUs against the batch."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from moecarlo._result import Result
from moecarlo.plots._series import Keys, Series, draw_series, rows_with
from moecarlo.plots._style import doubling_axis, prepare


def _first_reaching_zero(batches: pd.Index, gaps: pd.Series) -> float:
    """Interpolated in the batch's logarithm; infinite if no batch does."""
    after = int((gaps <= 0).argmax())
    if not gaps.iloc[after] <= 0:
        return float("inf")
    around = [after, max(after - 1, 0)]
    return float(np.exp(np.interp(0, gaps.iloc[around], np.log(batches[around]))))


def _crossover(rows: pd.DataFrame) -> tuple[float, float] | None:
    """The batches from which DP attention beats the best layout with one rank: if its steps are at the fast end of
    their range, and if they are at the slow end."""
    fastest = rows.sort_values("step_ms").drop_duplicates(["batch", "has_dp"]).set_index("batch").sort_index()
    both = fastest[fastest["has_dp"]].assign(rival_ms=fastest.loc[~fastest["has_dp"], "step_ms"])
    both = both.dropna(subset=["rival_ms", "step_ms_low"])
    if both.empty:
        return None
    early, late = (
        _first_reaching_zero(both.index, np.log(both[end] / both["rival_ms"]))
        for end in ("step_ms_low", "step_ms_high")
    )
    return (early, late) if np.isfinite(early) else None


def layouts(data: Result | pd.DataFrame, ax: Axes | None = None, *, panel: Keys = None) -> Axes:
    """Each layout's step against the requests in its whole group, with the range in which DP attention takes over."""

    def draw(ax: Axes | None, series: Series) -> Axes:
        rows = pd.concat(group for group, _ in series)
        ax = prepare(ax, "requests in the group", "step (ms)")
        for group, look in series:
            ax.plot(group["batch"].to_numpy(), group["step_ms"].to_numpy(), **look)
        too_large = rows[rows["fits"] == 0]
        if not too_large.empty:
            ax.plot(
                *too_large[["batch", "step_ms"]].to_numpy().T, "x", color="black", markersize=9, label="does not fit"
            )
        if crossover := _crossover(rows):
            early, late = crossover
            end = f"{late:,.0f}" if np.isfinite(late) else "beyond the sweep"
            label = f"crossover: {early:,.0f} to {end}"
            ax.axvspan(early, min(late, rows["batch"].max()), color="#7F7F7F", alpha=0.15, linewidth=0, label=label)
        doubling_axis(ax.xaxis, rows["batch"])
        ax.set_ylim(bottom=0)
        return ax

    rows = rows_with(data, "step_ms", "; give time_model = kernels")
    rows = rows.assign(batch=rows["requests_per_gpu"] * rows["ranks"], has_dp=rows["ranks"] > 1)
    return draw_series(rows, ax, draw, {"colour": "layout", "style": [], "panel": panel}, along="batch")
