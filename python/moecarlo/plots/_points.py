from __future__ import annotations

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter

from moecarlo._colours import COLOURS
from moecarlo.plots._style import legend, prepare

MOST_VALUES = 5_000_000


def _first_steps(array: xr.DataArray) -> xr.DataArray:
    """So that a plot of a long run does not read all of it."""
    return array.isel(step=slice(max(1, MOST_VALUES * array.sizes["step"] // array.size)))


def heat_map(point: xr.Dataset, ax: Axes | None = None, *, step: int | None = None) -> Axes:
    """Each GPU's visits in each layer: in the scored step of that index, or averaged over steps."""
    if "gpu_visits" not in point:
        raise ValueError("the point has no gpu_visits; it was run with record = maxima")
    visits = point["gpu_visits"]
    loads = _first_steps(visits).mean("step") if step is None else visits.isel(step=step)
    ax = prepare(ax, "GPU", "layer")
    ax.grid(visible=False)
    image = ax.imshow(loads.to_numpy(), aspect="auto", cmap="viridis", interpolation="nearest")
    bar = ax.figure.colorbar(image, ax=ax, label="visits per step, on average" if step is None else "visits")
    bar.formatter.set_useOffset(False)
    layers = point["layer"].to_numpy()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda row, _: str(layers[int(row)]) if 0 <= row < len(layers) else ""))
    return ax


def distribution(point: xr.Dataset, ax: Axes | None = None) -> Axes:
    """max/mean over single layer-steps."""
    ratios = _first_steps(point["max_over_mean"]).to_numpy().ravel()
    ax = prepare(ax, "max/mean of GPU visits in one layer-step", "share of layer-steps (%)")
    # Counts are whole, so ratios lie on a grid; bins that hold unlike numbers of its values would look like a comb.
    values = np.unique(ratios)
    grid = float(np.diff(values).min()) if len(values) > 1 else 0.01
    width = grid * max(1, np.ceil((values[-1] - values[0]) / grid / 50))
    edges = np.arange(values[0] - grid / 2, values[-1] + width, width)
    ax.hist(ratios, edges, weights=np.full(len(ratios), 100 / len(ratios)), color=COLOURS[0])
    return ax


def over_time(point: xr.Dataset, ax: Axes | None = None) -> Axes:
    """max/mean at each scored step, over layers, with the rebalances marked."""
    ratios = _first_steps(point["max_over_mean"])
    steps = ratios["step"].to_numpy()
    ax = prepare(ax, "step", "max/mean of GPU visits")
    marker = "o" if len(steps) < 30 else None
    ax.plot(
        steps, ratios.mean("layer").to_numpy(), color=COLOURS[0], linewidth=1, marker=marker, label="mean of layers"
    )
    starts = point["plan_start"].to_numpy()[1:]
    starts = starts[starts <= steps[-1]]
    if len(starts) > 0:
        height = 1 if len(starts) <= 40 else 0.04
        across, limits = ax.get_xaxis_transform(), ax.get_ylim()
        ax.vlines(starts, 0, height, transform=across, color=COLOURS[1], linewidth=0.8, zorder=1, label="rebalance")
        ax.set_ylim(limits)  # older Matplotlib takes the lines' ends for data
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    legend(ax)
    return ax
