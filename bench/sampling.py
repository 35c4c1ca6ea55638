"""Prints the Google Benchmark cases beside the peers, all measured in this run."""

import json
import subprocess
from pathlib import Path

import peers

GPUS = 64
NUMPY = "NumPy multinomial (not exact)"
TORCH = "PyTorch rand, topk, bincount"
SHAPES = {
    "deepseek-v4.1-flash": (384, 6),
    "deepseek-v3": (256, 8),
    "kimi-k3": (896, 16),
    "mixtral-8x7b": (8, 2),
}


def measure(program: Path, pattern: str) -> dict[str, float]:
    """The best of three runs of each case: microseconds per layer-step, or milliseconds for a plan."""
    command = [str(program), f"--benchmark_filter={pattern}", "--benchmark_format=json"]
    command += ["--benchmark_repetitions=3", "--benchmark_min_time=0.1"]
    best: dict[str, float] = {}
    for case in json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["benchmarks"]:
        if case["run_type"] == "iteration":
            name = case["name"].removesuffix("/real_time")
            value = 1e6 / case["layer_steps_per_s"] if "layer_steps_per_s" in case else case["real_time"]
            best[name] = min(value, best.get(name, value))
    return best


def report(program: Path) -> None:
    shape = (*SHAPES["deepseek-v4.1-flash"], GPUS * 240)
    turns = [
        measure(program, "^(reference_point|target|variant)")
        | {NUMPY: peers.numpy_multinomial(*shape), TORCH: peers.torch_topk(*shape)}
        for _ in range(3)
    ]
    rows = {name: min(turn[name] for turn in turns) for name in turns[0]}
    numpy_us, torch_us = rows[NUMPY], rows[TORCH]
    print(f"{'At the reference point':<36}{'us':>10}{'layer-steps/s':>15}{'x NumPy':>9}{'x PyTorch':>11}")
    for name, us in rows.items():
        print(f"{name:<36}{us:>10.2f}{1e6 / us:>15,.0f}{numpy_us / us:>9.2f}{torch_us / us:>11,.0f}")

    batches = [4**power for power in range(9)]
    print(f"\n{'x NumPy, by tokens per GPU':<28}" + "".join(f"{tokens:>7}" for tokens in batches))
    for model, (experts, top_k) in SHAPES.items():
        ours = measure(program, f"^batch/{model}/")
        ratios = [
            peers.numpy_multinomial(experts, top_k, GPUS * tokens) / ours[f"batch/{model}/{tokens}"]
            for tokens in batches
        ]
        print(f"{model:<28}" + "".join(f"{ratio:>7.2f}" for ratio in ratios))
    print(f"\neplb, 58 layers at EP32: {measure(program, '^plan')['plan/eplb_58_layers']:.1f} ms")
