"""Times moecarlo.Simulator from Python, on one thread, beside NumPy."""

import time
from typing import Any

import peers

import moecarlo

REFERENCE: dict[str, Any] = {
    "model": "deepseek-v4.1-flash",
    "routing": "lognormal",
    "ep": 64,
    "redundant_slots": 64,
    "tokens_per_gpu": 240,
}
CALLS, STEPS = 1000, 64


def report() -> None:
    sim = moecarlo.Simulator(threads=1, **REFERENCE)

    def seconds(calls: int, steps: int) -> float:
        began = time.perf_counter()
        for call in range(calls):
            sim.counts(steps, start=call * steps)
        return time.perf_counter() - began

    shape = sim.experts, sim.keys["top_k"], sim.gpus * sim.keys["tokens_per_gpu"]
    turns = [
        (seconds(1, 1000), peers.numpy_multinomial(*shape), seconds(CALLS, STEPS), seconds(1, CALLS * STEPS))
        for _ in range(3)
    ]
    short, theirs, many, one = (min(column) for column in zip(*turns, strict=True))
    ours = short / 1000 / sim.layers * 1e6
    print(f"Simulator.counts: {ours:.2f} us a layer-step, {theirs / ours:.1f}x NumPy")
    print(f"  {CALLS:,} calls of {STEPS} steps take {many / one:.2f}x the time of one call of all")
