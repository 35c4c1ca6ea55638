"""A .pt file is data. The pickles here are Python's own, so that they follow the format and not our reader."""

import argparse
import collections
import datetime
import os
import pickle
import zipfile

import numpy as np
import pytest
from harness import CASES, refused, rows, succeeds
from pytest import approx
from writers import counts_of, make_trace

ENGINES = CASES / "engines"
COUNTS = counts_of(make_trace())


class Harm:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def save(value, protocol=2):
    with zipfile.ZipFile("t.pt", "w") as archive:
        archive.writestr("t/data.pkl", pickle.dumps(value, protocol))


@pytest.mark.parametrize("name", ["uint16", "param", "defaultdict", "numpy_in", "size_meta", "namespace"])
def test_what_pytorch_saves_is_read(name):
    found = rows(f"inspect {ENGINES}/torch_{name}.pt --model {ENGINES}/toy.toml")[0]
    assert found["tokens"] == 2000 and found["skew"] == approx(0.508, abs=0.001)


def test_tuples_as_keys_are_steps_and_layers():
    found = rows(f"inspect {ENGINES}/torch_tuple_keys.pt --model {ENGINES}/toy.toml")[0]
    assert (found["steps"], found["layers"]) == (3, 4)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "value",
    [
        {"counts": np.asfortranarray(COUNTS.astype(">u2")), "top_k": np.int64(2), "names": np.array(["a", None])},
        {"counts": COUNTS, "when": datetime.date(2026, 1, 1), "seen": {1, 2}, "args": argparse.Namespace(top_k=50)},
        {"counts": COUNTS, "harm": Harm(), Harm: 1, "queue": collections.deque([1])},
        collections.defaultdict(list, {np.int32(layer): line.tolist() for layer, line in enumerate(COUNTS)}),
        {layer: collections.Counter(dict(enumerate(line))) for layer, line in enumerate(COUNTS)},
        {at: int(count) for at, count in np.ndenumerate(COUNTS)},
    ],
)
def test_counts_are_read_among_other_objects_and_nothing_runs(value, protocol):
    save(value, protocol)
    hottest = [one["hottest_over_mean"] for one in rows("inspect t.pt --top-k 2")]
    assert hottest == approx(COUNTS.max(1) / COUNTS.mean(1)) and os.listdir() == ["t.pt"]


def test_an_object_that_was_passed_over_is_named():
    save({"counts": COUNTS, "harm": Harm()})
    assert "posix.mkdir" in succeeds("inspect t.pt").stderr
    save(argparse.Namespace(counts=COUNTS))
    refused("inspect t.pt", "argparse.Namespace", "not plain data")
