"""Times whole commands: storing, threads, pricing again, growth, and loading traffic."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

REFERENCE = "run --model deepseek-v4.1-flash --routing lognormal --ep 64 --redundant-slots 64 --tokens-per-gpu 240"
TINY = "run --experts 64 --top-k 4 --layers 4 --routing lognormal --ep 8 --tokens-per-gpu 16 --steps 100"


class Runner:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder

    def once(self, words: str) -> tuple[float, float]:
        """Seconds, and peak megabytes. GNU time starts the program, or it would inherit this process's peak."""
        if "-o out.h5" in words:
            (self.folder / "out.h5").unlink(missing_ok=True)
        start = time.perf_counter()
        command = ["time", "--format=%M", str(self.program), *words.split()]
        done = subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1e3

    def twice_at_once(self, words: str) -> float:
        """Seconds until two copies of a command have ended."""
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [pool.submit(run.once, words) for run in (self, Runner(self.program, Path(folder)))]
            return max(run.result()[0] for run in runs)

    def side_by_side(self, *commands: str, rounds: int = 5) -> list[tuple[float, float]]:
        """Each command's best, with the commands taking turns."""
        runs = [[self.once(words) for words in commands] for _ in range(rounds)]
        return [min(column) for column in zip(*runs, strict=True)]


def seeds(count: int) -> str:
    return f"--seed {','.join(map(str, range(count // 10)))} --popularity-seed 0,1,2,3,4,5,6,7,8,9"


def storing(run: Runner) -> None:
    point = f"{REFERENCE} --steps 20000 --threads 1"
    again = "analyze out.h5 --hardware h200 --threads 1"
    (bare, _), (stored, _), (priced, _) = run.side_by_side(point, f"{point} -o out.h5", again)
    size = (run.folder / "out.h5").stat().st_size / 20000 / 40
    print(f"Reference point, 20,000 steps, one thread: {bare:.2f} s, or {stored:.2f} s stored ({stored / bare:.2f}x)")
    print(f"  {size:.0f} bytes a layer-step; analyze takes {priced:.2f} s, {stored / priced:.1f}x faster")


def threads(run: Runner) -> None:
    """Two busy cores may each be slower than one alone, so the serial share is taken against two separate runs."""
    cases = {"One large point": f"{REFERENCE} --steps 10000", "5,000 tiny points": f"{TINY} {seeds(5000)}"}
    for name, words in cases.items():
        for label, output in (("", ""), (", stored", "-o out.h5")):
            single = f"{words} {output} --threads 1"
            turns = [
                (run.once(single)[0], run.once(f"{words} {output} --threads 2")[0], run.twice_at_once(single))
                for _ in range(3 if output and "tiny" in name else 7)
            ]
            one, two, pair = (min(column) for column in zip(*turns, strict=True))
            serial = min(1.0, max(0.0, 2 * two / max(one, pair) - 1))
            print(
                f"{name}{label}: {one:.2f} s on one thread, {one / two:.2f}x on two, {2 * one / pair:.2f}x as two "
                f"processes; a serial share of {serial:.1%} allows {1 / (serial + (1 - serial) / 64):.0f}x on 64"
            )


def growth(run: Runner) -> None:
    cases = {
        "steps": (f"{REFERENCE} --steps 5000", f"{REFERENCE} --steps 50000"),
        "points": (f"{TINY} {seeds(200)}", f"{TINY} {seeds(2000)}"),
    }
    for name, pair in cases.items():
        (short, small), (long, large) = run.side_by_side(*(f"{words} -o out.h5" for words in pair), rounds=3)
        print(f"Ten times the {name}, stored: {long / short:.1f}x the time; {small:.0f} MB, then {large:.0f} MB")


def loading(run: Runner) -> None:
    generator = np.random.default_rng(0)
    counts = generator.poisson(100, (1000, 61, 256)).astype(np.int32)
    counts[:, :3] = 0
    torch.save({"rank": 0, "logical_count": torch.from_numpy(counts)}, run.folder / "dump.pt")
    tokens = (generator.integers(0, 32, (20_000, 58, 8)) + 32 * np.arange(8)).astype(np.uint8)
    np.save(run.folder / "trace.npy", np.tile(tokens, (108, 1, 1)))
    for name in ("dump.pt", "trace.npy"):
        seconds, memory = run.once(f"inspect {name} --model deepseek-v3")
        size = (run.folder / name).stat().st_size / 1e6
        print(f"inspect {name} of {size:.0f} MB: {seconds:.2f} s and {memory:.0f} MB")


def report(run: Runner) -> None:
    for part in (storing, threads, growth, loading):
        part(run)
