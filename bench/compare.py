"""Measures every figure in docs/performance.md. scripts/bench builds and runs it."""

import argparse
from pathlib import Path

import commands
import sampling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["sampling", "commands", "all"], default="sampling")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    if arguments.part != "commands":
        sampling.report(build / "bench" / "moecarlo_bench")
    if arguments.part != "sampling":
        commands.report(build / "moecarlo")


if __name__ == "__main__":
    main()
