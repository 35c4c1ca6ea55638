"""Measures every figure in docs/performance.md. scripts/bench builds and runs it."""

import argparse
import tempfile
from pathlib import Path

import commands
import modes
import sampling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["sampling", "modes", "commands", "all"])
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if arguments.part in (None, "sampling", "all"):
        sampling.report(build / "bench" / "moecarlo_bench")
    with tempfile.TemporaryDirectory() as folder:
        run = commands.Runner(build / "moecarlo", Path(folder))
        if arguments.part in (None, "modes", "all"):
            modes.report(run)
        if arguments.part in ("commands", "all"):
            commands.report(run)


if __name__ == "__main__":
    main()
