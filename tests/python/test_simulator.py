"""moecarlo.Simulator, and arrays as keys."""

import os
import signal
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import moecarlo
from moecarlo import InputError, Simulator

pytestmark = pytest.mark.release_only
KEYS = {
    "model": "deepseek-v3",
    "layers": 3,
    "ep": 8,
    "tokens_per_gpu": 16,
    "redundant_slots": 16,
    "routing": "lognormal",
}
STEPS = 150
# Visits do not show these.
OF_PLANS = ["planned_max_over_mean", "max_over_mean_deal_sd"]


def summed_by_expert(visits, placements):
    """`placements` has one for each step."""
    counts = np.zeros((*visits.shape[:2], placements.max() + 1), int)
    steps, layers, _ = np.indices(visits.shape)
    np.add.at(counts, (steps, layers, placements), visits)
    return counts


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"drift": 0.2, "drift_steps": 500},
        {"dispatch": "vllm"},
        {"dispatch": "sglang_static", "placement": "refined", "row_padding": 8},
        {"dispatch": "deepseek", "drift": 0.2, "drift_steps": 500, "interval": 700, "window": 20},
        {"dispatch": "least_time", "interval": 40, "stride": 1, "drift": 0.3, "drift_steps": 50, "rest_ms": 3},
        {"tokens_per_request": 2, "request_correlation": 0.3, "time_model": "kernels", "context": 999},
        {"routing": "uniform_slots", "gpu_requests": "0:0,1:30"},
        {"groups": 1, "zero_experts": 9, "placement": "step_peak"},
        {"model": "deepseek-v4.1-flash", "tokens_per_request": 4, "baseline": "deepseek-v4.1-flash-gb200"},
    ],
    ids=lambda more: "-".join(map(str, more.values())),
)
def test_it_draws_and_scores_as_run_does(more):
    keys = KEYS | more | {"steps": STEPS}
    result = moecarlo.run(record="slots", quiet=True, **keys)
    point = result.point(0)
    visits, plans = point["slot_visits"].to_numpy(), point["placement"].to_numpy()
    in_force = plans[np.searchsorted(point["plan_start"], point["step"], "right") - 1]
    sim = Simulator(quiet=True, **keys)
    counts = sim.counts(STEPS)
    np.testing.assert_equal(counts, summed_by_expert(visits, in_force))
    np.testing.assert_equal(Simulator(threads=1, **keys).counts(70, start=33), counts[33:103])
    np.testing.assert_equal(sim.counts(5, start=2), counts[2:7])
    np.testing.assert_equal(sim.place(), plans[0])
    if len(plans) == 1:
        np.testing.assert_equal(sim.slot_visits(plans[0], 100, start=50), visits[50:])
    score = sim.score(visits, plans if len(plans) > 1 else None)
    expected = result.summary.iloc[0].drop([*OF_PLANS, "record"])
    assert score[expected.index].tolist() == approx(expected.tolist(), rel=1e-12, nan_ok=True)
    assert score[OF_PLANS].isna().all()


def test_place_balances_the_counts_that_it_is_given():
    sim = Simulator(**KEYS | {"tokens_per_gpu": 512})
    counts = sim.counts(64)
    np.testing.assert_equal(sim.place(counts), sim.place(counts.sum(axis=0)))
    visits = sim.slot_visits(sim.place(counts), 64, start=64)
    np.testing.assert_equal(summed_by_expert(visits, sim.place(counts)[None]), sim.counts(64, start=64))
    misled = sim.slot_visits(sim.place(counts[..., ::-1]), 64, start=64)
    assert sim.score(visits)["max_over_mean"] < 1.05 < sim.score(misled)["max_over_mean"]


@pytest.mark.parametrize("policy", ["linear", "eplb", "eplb_hierarchical", "step_peak", "refined", "fastest"])
def test_place_gives_every_expert_a_slot_whatever_the_loads(policy):
    sim = Simulator(**KEYS | {"experts": 32, "layers": 1, "placement": policy})
    one = np.eye(32)[:1]
    for loads in (
        0 * one,
        one,
        1e18 * one + 1e-300,
        5e-324 * np.ones((1, 32)),
        np.random.default_rng(0).pareto(0.2, (4, 1, 32)).clip(0, 1e18),
    ):
        assert set(sim.place(loads)[0]) == set(range(32))


def test_wrong_input_is_named():
    sim = Simulator(**KEYS)
    placement = sim.place()
    visits = sim.slot_visits(placement, 2)
    cases = {
        "steps = -1": lambda: sim.counts(-1),
        "steps = 1.5": lambda: sim.counts(1.5),
        "not fit in memory": lambda: sim.counts(10**12),
        "start = 10000000000000000": lambda: sim.counts(1, start=10**16),
        "start = 1000000000000000000000000000000": lambda: sim.counts(1, start=10**30),
        r"counts has the shape \(3, 272\)": lambda: sim.place(placement),
        "expert 0 has nan": lambda: sim.place(np.full((3, 256), np.nan)),
        "counts has the type <U1": lambda: sim.place("x"),
        "placement is not an array|placement has the type object": lambda: sim.slot_visits([[1], [1, 2]], 1),
        "holds 256": lambda: sim.slot_visits(placement + 1, 1),
        "no slot for expert 1": lambda: sim.slot_visits(placement * 0, 1),
        r"placement\[0, 0\] = \d+.5": lambda: sim.slot_visits(placement + 0.5, 1),
        r"visits\[0, 0, 0\] = 4294967296": lambda: sim.score(np.full(visits.shape, 2**32)),
        "= -1 is not allowed": lambda: sim.score(visits * 0 - 1),
        "sums to": lambda: sim.score(np.full(visits.shape, 2**30)),
        r"shape \(0, 3, 272\)": lambda: sim.score(visits[:0]),
        "need an interval": lambda: sim.score(visits, [placement, placement]),
        "ep is a list": lambda: Simulator(**KEYS | {"ep": [4, 8]}),
        "did you mean 'skew'": lambda: Simulator(skwe=1, **KEYS),
        "threads = 0": lambda: Simulator(threads=0, **KEYS),
    }
    for message, act in cases.items():
        with pytest.raises(InputError, match=message):
            act()
    strided = np.asfortranarray(visits.astype(">i2"))
    assert sim.score(strided).equals(sim.score(visits)) and sim.counts(0).shape == (0, 3, 256)
    sim.score(visits * 0)
    assert any("sums to 0" in note for note in sim.notes)


def test_it_lets_other_threads_run_and_stops_on_ctrl_c():
    sim = Simulator(**KEYS | {"layers": 1000, "placement": "fastest"})
    started = threading.Event()

    def interrupt():
        started.wait()
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    placement = np.full((sim.layers, sim.slots), -1, np.int32)
    with pytest.raises(KeyboardInterrupt):
        started.set()
        sim._core.place(np.empty(0), placement.reshape(-1))
    signal.signal(signal.SIGINT, previous)
    assert (placement == -1).any() and sim.counts(1).sum() == 1000 * 8 * 16 * 8


def test_without_the_extension_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "moecarlo._engine", None)
    with pytest.raises(moecarlo.ProgramError, match="pip install"):
        Simulator(**KEYS)


SHAPE = {"experts": 16, "top_k": 2, "layers": 3, "ep": 4, "tokens_per_gpu": 32, "steps": 20, "quiet": True}


@pytest.mark.parametrize("key", ["traffic", "plan_traffic", "placement_file"])
def test_an_array_serves_as_its_file_would_and_is_named_by_its_digest(key):
    generator = np.random.default_rng(0)
    counts = generator.integers(500, 2000, (3, 16))
    array = np.tile(generator.permutation(20) % 16, (3, 1)) if key == "placement_file" else counts
    np.save("saved.npy", array)
    from_file = moecarlo.run(**SHAPE, **{key: "saved.npy"}).summary
    results = [
        moecarlo.run(output="r.h5", **SHAPE, **{key: same}) for same in (array, array.tolist(), pd.DataFrame(array))
    ]
    (name,) = {result.summary.loc[0, key] for result in results}
    assert name.startswith("array:") and "moecarlo-" not in results[0].sweep + "".join(results[0].notes)
    assert results[0].summary.drop(columns=key).equals(from_file.drop(columns=key))
    assert (
        moecarlo.table("analyze", "r.h5", quiet=True).loc[0, key]
        == Simulator(**SHAPE, **{key: array}).keys[key]
        == name
    )


def test_picks_lists_of_arrays_and_bad_arrays():
    generator = np.random.default_rng(0)
    picks = generator.random((900, 3, 16)).argsort()[..., :2]
    counts = generator.integers(500, 2000, (2, 3, 16))
    assert Simulator(traffic=picks, routing="replay", **SHAPE).counts(2).sum() == 2 * 3 * 4 * 32 * 2
    assert moecarlo.run(traffic=list(counts), **SHAPE).summary["traffic"].nunique() == 2
    assert not moecarlo.table("inspect", counts[0], quiet=True).empty
    with pytest.raises(InputError, match="array:.*-"):
        moecarlo.run(traffic=-counts[0], **SHAPE)
    with pytest.raises(InputError, match="traffic has the type complex"):
        moecarlo.run(traffic=counts * 1j, **SHAPE)
