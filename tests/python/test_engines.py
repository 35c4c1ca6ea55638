"""What place writes must start the engine, and the engine must deliver what place promises."""

import json
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from harness import CASES, column, contents, refused, row, rows, succeeds
from pytest import approx
from writers import csv, safetensors, save_pt

ENGINES = CASES / "engines"
PLACE = "place --routing lognormal --ep 4 --tokens-per-gpu 32 --steps 20"


def nearest_copies(slots, ep, node):
    """For each rank, the index of the copy that SGLang calls nearest, or -1."""
    nearest = []
    for rank in range(ep):
        on_gpu = np.flatnonzero(slots == rank)
        on_node = np.flatnonzero(slots // node == rank // node)
        nearest.append(on_gpu[0] if len(on_gpu) else on_node[0] if 0 < len(on_node) < len(slots) else -1)
    return np.array(nearest)


def score_as_sglang(placement, popularity, ep, node, tokens, static=False, steps=200, seed=0):
    """max/mean under a loaded map, apart from the simulator. Each rank's visits to an expert are binomial."""
    generator = np.random.default_rng(seed)
    peaks = means = 0
    for held, chances in zip(np.array(placement), popularity, strict=True):
        loads = np.zeros((steps, ep))
        for expert, chance in enumerate(chances):
            gpus = np.flatnonzero(held == expert) // (len(held) // ep)
            copy = nearest_copies(gpus, ep, node) if len(gpus) > 1 else np.zeros(ep, int)
            if static:
                copy = np.where(copy < 0, generator.integers(len(gpus), size=ep), copy)
            far = generator.binomial(tokens * (copy < 0).sum(), chance, steps)
            drawn = generator.multinomial(far, np.full(len(gpus), 1 / len(gpus)))
            for index, gpu in enumerate(gpus):
                loads[:, gpu] += generator.binomial(tokens * (copy == index).sum(), chance, steps) + drawn[:, index]
        peaks, means = peaks + loads.max(1).sum(), means + loads.mean(1).sum()
    return peaks / means


def promise_and_score(keys, dense, place_flags=""):
    placed = row(f"place {keys} {place_flags} --engine sglang -o p.json")
    succeeds(f"run {keys} --placement linear -o r.h5")
    flags = shlex.split(placed["engine_flags"])
    assert flags[flags.index("--ep-dispatch-algorithm") + 1] == "dynamic"
    node = placed["ep"] // int(flags[flags.index("--nnodes") + 1])
    placement = json.loads(Path("p.json").read_text())["physical_to_logical_map"][dense:]
    popularity = contents("r.h5")["/points/0/popularity"]
    return placed["max_over_mean"], score_as_sglang(placement, popularity, placed["ep"], node, placed["tokens_per_gpu"])


@pytest.mark.parametrize("hardware", ["h200", "gb200"])
def test_sglang_delivers_the_promise(hardware):
    keys = "--experts 64 --top-k 4 --layers 3 --routing zipf --skew 1 --ep 16 --redundant-slots 16 --tokens-per-gpu 256"
    promise, score = promise_and_score(f"{keys} --steps 200 --hardware {hardware}", 0)
    assert score == approx(promise, abs=0.015)


@pytest.mark.release_only
def test_sglang_delivers_the_promise_on_the_r1_dump(data):
    keys = f"--model deepseek-v3 --traffic {data}/counts/dsr1_sglang_fp4_1k1k.pt --hardware h200 --steps 200"
    policy = "--placement refined"  # the default, but named so that fastest is not tried beside it
    promise, score = promise_and_score(f"{keys} --ep 32 --redundant-slots 32 --tokens-per-gpu 128", 3, policy)
    assert score == approx(promise, abs=0.015) and score <= 1.08


def test_the_static_deal_comes_from_the_seed_and_its_spread_is_told():
    files = f"--traffic {ENGINES}/static_counts.csv --placement-file {ENGINES}/static_placement.json"
    words = f"run {files} --top-k 4 --ep 32 --tokens-per-gpu 1024 --engine sglang --steps 16"
    found = rows(f"{words} --seed {','.join(map(str, range(60)))}")
    ours = np.array([one["max_over_mean"] for one in found])
    counts = np.loadtxt(ENGINES / "static_counts.csv", delimiter=",")
    placement = json.loads((ENGINES / "static_placement.json").read_text())["physical_to_logical_map"]
    popularity = 4 * counts / counts.sum(1, keepdims=True)
    theirs = [score_as_sglang(placement, popularity, 32, 8, 1024, True, 16, seed) for seed in range(60)]
    # Four standard errors of the difference: a false alarm once in 16,000. SGLang's own tables give 1.32.
    assert ours.mean() == approx(np.mean(theirs), abs=4 * ours.std() * np.sqrt(2 / 60))
    assert abs(ours.mean() - 1.32) < 2 * ours.std()
    assert found[0]["max_over_mean_deal_sd"] == approx(ours.std(), rel=0.4)
    assert "another changes max_over_mean" in succeeds(words).stderr


def test_a_deal_that_makes_no_difference_has_no_spread_and_no_note():
    # No expert has over two copies, so its six far GPUs always go three to each.
    words = "run --experts 16 --top-k 2 --ep 8 --redundant-slots 8 --placement eplb --dispatch sglang_static --steps 4"
    assert column(f"{words} --tokens-per-gpu 7,32,100", "max_over_mean_deal_sd") == [0, 0, 0]
    assert "another changes" not in succeeds(f"{words} --tokens-per-gpu 32").stderr


def test_no_planner_sees_the_deal():
    for seed in (1, 2):
        succeeds(f"{PLACE} --experts 16 --top-k 2 --redundant-slots 8 --gpus-per-node 1 --engine sglang "
                 f"--dispatch sglang_static --seed {seed} -o {seed}.json")  # fmt: skip
    assert Path("1.json").read_text() == Path("2.json").read_text()


def test_sglangs_rules_differ_under_its_own_balancer():
    words = "--experts 16 --top-k 2 --routing zipf --skew 1 --ep 8 --gpus-per-node 2 --redundant-slots 8 --steps 50"
    words += " --tokens-per-gpu 512 --placement eplb"
    uniform, own = column(f"run {words} --dispatch random,sglang_dynamic", "max_over_mean")
    loaded = row(f"run {words} --dispatch sglang_dynamic --loaded-placement true")["max_over_mean"]
    assert own == uniform < loaded == row(f"place {words} --engine sglang -o p.json")["max_over_mean"]


def test_place_takes_the_node_from_the_hardware_and_run_warns():
    words = "--experts 16 --top-k 2 --routing zipf --ep 8 --redundant-slots 8 --tokens-per-gpu 8 --engine sglang"
    assert "4 GPUs to a node (as gb200 has" in succeeds(f"place {words} -o p.json").stdout
    assert row(f"place {words} --hardware h200 -o p.json")["gpus_per_node"] == 8
    assert "--nnodes 4" in row(f"place {words} --gpus-per-node 2 -o p.json")["engine_flags"]
    assert row(f"run {words}")["gpus_per_node"] == 8 and "--gpus-per-node 4" in succeeds(f"run {words}").stderr
    for quiet in ("--hardware h200", "--gpus-per-node 8", "--dispatch vllm"):
        assert "gpus_per_node" not in succeeds(f"run {words} {quiet}").stderr


def test_each_engine_is_given_all_that_it_starts_with():
    words = f"{PLACE} --model {ENGINES}/toy.toml --redundant-slots 4 -o p.json --force --engine"
    sglang = row(f"{words} sglang --dispatch sglang_static")["engine_flags"]
    for flag in ("--tp-size 4", "--dp-size 4", "--enable-dp-attention", "--moe-a2a-backend", "algorithm static"):
        assert flag in sglang
    flags, _, options = row(f"{words} trtllm")["engine_flags"].split("\n", 2)
    assert flags == "--tp_size 4 --ep_size 4 --config options.yaml"
    path = str(Path("p.json").absolute())
    assert yaml.safe_load(options) == {"enable_attention_dp": True, "moe_config": {"load_balancer": path}}
    ascend = row(f"{words} ascend")
    config = json.loads(shlex.split(ascend["engine_flags"])[-1])
    assert config == {"eplb_config": {"expert_map_path": path, "num_redundant_experts": 4}}
    assert "Check the model's output" in ascend["engine_cautions"]


@pytest.mark.parametrize(
    ("keys", "layers"),
    [("toy.toml", 4), ("toy_mtp.toml", 5), ("toy_mtp.toml --drafter true", 5), ("toy_dspark.toml --drafter true", 6)],
)
def test_tensorrt_llm_gets_the_drafters_rows(keys, layers):
    said = succeeds(f"{PLACE} --engine trtllm -o p.yaml --model {ENGINES}/{keys}").stderr
    written = yaml.safe_load(Path("p.yaml").read_text())["initial_global_assignments"]
    assert max(written) == layers and {len(ids) for ids in written.values()} == {32}
    assert ("not confirmed" in said) == ("dspark" in keys)


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        (f"--model {ENGINES}/toy.toml --engine sglang -o p.pt", "end in .json"),
        (f"--model {ENGINES}/toy.toml --engine ascend -o p", "end in .json"),
        (f"--model {ENGINES}/toy.toml --engine sglang --dispatch optimal -o p.json", "will not deliver"),
        ("--model mixtral-8x7b --layers 1 --engine sglang -o p.json", "follow one for this (mixtral)"),
        ("--model config.json --engine sglang -o p.json", "follow one for this (gpt_oss)"),
    ],
)
def test_what_the_engine_will_not_follow_is_warned_of(keys, phrase):
    config = {"model_type": "gpt_oss", "num_local_experts": 8, "experts_per_token": 2, "num_hidden_layers": 2}
    Path("config.json").write_text(json.dumps(config))
    assert phrase in succeeds(f"{PLACE} {keys}").stderr


def test_sglangs_balancedness_scores_a_dense_layer_1():
    words = "run --experts 16 --top-k 2 --layers 3 --routing zipf --ep 4 --tokens-per-gpu 8 --dense-layers"
    alone, with_dense = (row(f"{words} {dense}")["sglang_balancedness"] for dense in ("none", "0,4"))
    assert with_dense == approx((3 * alone + 2) / 5)


SLOTS = np.array([np.roll([*range(8), 0, 1, 2, 3], -shift) for shift in range(5)])


def save_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file["mine/slots"] = array


ARRAY_WRITERS = {
    "p.npy": np.save,
    "p.csv": lambda path, array: Path(path).write_text(csv(None, array)),
    "p.npz": lambda path, array: np.savez(path, phy2log=array, logcnt=array[:, :8]),
    "p.pt": lambda path, array: save_pt(path, {"physical_to_logical_map": array}),
    "p.safetensors": lambda path, array: Path(path).write_bytes(safetensors({"slots": array})),
    "p.h5": save_hdf5,
    "p.json": lambda path, array: Path(path).write_text(json.dumps(array.tolist())),
}


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_a_placement_may_be_a_plain_array(name):
    words = "run --experts 8 --top-k 2 --layers 4 --dense-layers 0 --ep 4 --tokens-per-gpu 4 --steps 1 -o r.h5 --force"
    for array in (SLOTS[1:], SLOTS, np.vstack([-np.ones(12, int), SLOTS[1:]])):
        ARRAY_WRITERS[name](name, array)
        succeeds(f"{words} --placement-file {name}")
        np.testing.assert_equal(contents("r.h5")["/points/0/placement"][0], SLOTS[1:])
    if name != "p.npz":
        assert rows(f"inspect {name}")[0]["slots"] == 12
    ARRAY_WRITERS[name](name, SLOTS[2:])
    refused(f"{words} --placement-file {name}", "layer 3 is missing")
