"""Times each dispatch rule, and drift, against random dispatch on steady traffic."""

import os
import shutil
from pathlib import Path

from commands import REFERENCE, Runner

R1 = "run --model deepseek-v3 --ep 32 --redundant-slots 32 --tokens-per-gpu 128"
R1_DUMP = Path(os.environ.get("MOECARLO_TEST_DATA", ""), "counts", "dsr1_sglang_fp4_1k1k.pt")
RULES = ("vllm", "deepseek", "ascend", "sglang_static", "sglang_dynamic --loaded-placement true", "least_time")
MODES = [f"--dispatch {rule}" for rule in RULES] + ["--drift 0.1"]
CORRELATED = "--tokens-per-request 4 --drafter false --request-correlation 0.24"
# Enough that starting the program and planning are a small share.
STEPS = "--steps 2000 --threads 1"


def r1_traffic(run: Runner) -> str:
    if not R1_DUMP.exists():
        print("R1's dump is not in MOECARLO_TEST_DATA, so log-normal popularity stands in for it")
        return "--routing lognormal"
    shutil.copy(R1_DUMP, run.folder / "r1.pt")
    return "--traffic r1.pt"


def report(run: Runner) -> None:
    points = {"reference": REFERENCE, "R1": f"{R1} {r1_traffic(run)}"}
    points |= {f"{name}, correlated": f"{words} {CORRELATED}" for name, words in points.items()}
    columns = []
    for words in points.values():
        plain, *others = run.side_by_side(*(f"{words} {STEPS} {mode}" for mode in ["", *MODES]), rounds=3)
        columns.append([seconds / plain[0] for seconds, _ in others])
    print(f"{'Times the time of random dispatch':<36}" + "".join(f"{name:>23}" for name in points))
    for mode, ratios in zip(MODES, zip(*columns, strict=True), strict=True):
        print(f"{' '.join(mode.split()[:2]):<36}" + "".join(f"{ratio:>23.1f}" for ratio in ratios))
