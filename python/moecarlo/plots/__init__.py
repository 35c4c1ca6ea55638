"""Matplotlib plots. Each takes optional axes and returns the axes that it drew on.

Plots of a sweep take a `Result` or rows of its summary, so filter first to see part of a sweep. Those with lines tell
apart every key that varies; `colour`, `style` and `panel` each take a key, or several, to choose how. With panels they
return the first, whose `figure` has the rest. Plots of samples take one point, from `Result.point`.
"""

from moecarlo.plots._bars import causes, shares, time_split
from moecarlo.plots._layouts import layouts
from moecarlo.plots._points import distribution, heat_map, over_time
from moecarlo.plots._served import latencies, latency_against_load, rank_batches
from moecarlo.plots._sweeps import best_width, imbalance, roofline, throughput

__all__ = [
    "best_width",
    "causes",
    "distribution",
    "heat_map",
    "imbalance",
    "latencies",
    "latency_against_load",
    "layouts",
    "over_time",
    "rank_batches",
    "roofline",
    "shares",
    "throughput",
    "time_split",
]
