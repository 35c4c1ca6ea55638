"""Matplotlib plots. Each takes optional axes and returns the axes that it drew on.

Plots of a sweep take a `Result` or rows of its summary, so filter first to see part of a sweep. Plots of samples take
one point, from `Result.point`.
"""

from moecarlo.plots._points import distribution, heat_map, over_time
from moecarlo.plots._sweeps import causes, imbalance, roofline, throughput, time_split

__all__ = ["causes", "distribution", "heat_map", "imbalance", "over_time", "roofline", "throughput", "time_split"]
