"""Runs the program as a user would."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "data"
BUILD = Path(os.environ.get("MOECARLO_BUILD", ROOT / "build"))
PROGRAM = str(BUILD / "moecarlo")
LONG = os.environ.get("MOECARLO_LONG") == "1"

SMALL = "--model qwen3-30b-a3b --layers 3 --ep 8 --tokens-per-gpu 32 --routing lognormal --steps 100"
FLASH = "--model deepseek-v4.1-flash --tokens-per-request 4 --redundant-slots 32"


def call(words, **options):
    return subprocess.run([PROGRAM, *shlex.split(words)], capture_output=True, text=True, timeout=300, **options)


def succeeds(words, **options):
    done = call(words, **options)
    assert done.returncode == 0, done.stderr
    return done


def rows(words, **options):
    return json.loads(succeeds(f"{words} --format json", **options).stdout)


def row(words):
    (only,) = rows(words)
    return only


def column(words, name):
    return [one[name] for one in rows(words)]


def refused(words, *phrases, **options):
    done = call(words, **options)
    assert done.returncode == 2, done.stderr
    for phrase in phrases:
        assert phrase in done.stderr
    return done.stderr


def contents(path):
    """Every dataset of a result file, by every path that leads to it."""
    found = {}

    def walk(group):
        for item in group.values():
            if isinstance(item, h5py.Group):
                walk(item)
            else:
                found[item.name] = item[()]

    with h5py.File(path) as file:
        walk(file)
    return found


def assert_same_data(path, other):
    np.testing.assert_equal(contents(path), contents(other))
