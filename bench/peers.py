"""What people use today to sample expert counts, timed on one thread in microseconds per layer-step."""

import time
from collections.abc import Callable

import numpy as np
import torch


def _best_us(work: Callable[[], object], layer_steps: int, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times) / layer_steps * 1e6


def numpy_multinomial(experts: int, top_k: int, tokens: int) -> float:
    """Many steps in one call, which is its fastest. It is not exact: a token may pick an expert twice."""
    generator = np.random.default_rng(0)
    shares = generator.lognormal(0, 0.5, experts)
    shares /= shares.sum()
    return _best_us(lambda: generator.multinomial(tokens * top_k, shares, size=1000), 1000, 3)


def torch_topk(experts: int, top_k: int, tokens: int) -> float:
    """Uniform scores, with no cost for skew."""
    torch.set_num_threads(1)

    def step() -> object:
        return torch.bincount(torch.rand(tokens, experts).topk(top_k).indices.flatten(), minlength=experts)

    return _best_us(step, 1, 10)
