"""Published dumps, traces and configs, found through MOECARLO_TEST_DATA."""

import numpy as np
import pandas as pd
import pytest
from harness import column, contents, refused, row, rows, succeeds
from pytest import approx

MODELS = {
    "dsr1_sglang_fp4_1k1k.pt": "deepseek-v3",
    "dsv3_omni_rand_count.csv": "deepseek-v3",
    "qwen3_30b_wikitext.json": "qwen3-30b-a3b",
}
R1, OMNI, QWEN = MODELS


def on(data, name):
    return f"run --model {MODELS[name]} --traffic {data}/counts/{name} --tokens-per-gpu 128"


@pytest.mark.release_only
@pytest.mark.parametrize(("name", "ratio"), [(R1, 4.206), (OMNI, 4.590), (QWEN, 3.322)])
def test_counts_give_their_known_imbalance_and_their_own_shares(data, name, ratio):
    for groups in ("", "--groups 1"):
        point = row(f"{on(data, name)} --ep 32 --placement linear --record slots {groups} -o r.h5 --force")
        stored = contents("r.h5")
        p, shares = stored["/points/0/popularity"], stored["/points/0/slot_visits"].mean(0) / 4096
        assert (np.abs(shares - p) <= 6 * np.sqrt(p * (1 - p) / 4096e3) + 1e-6).all()
    assert point["max_over_mean"] == approx(ratio, abs=0.005)


def test_the_empty_dump_is_refused(data):
    refused(f"inspect {data}/counts/dsr1_sglang_fp8_8k1k_ALL_ZERO.pt", "zero", "empty")


@pytest.mark.parametrize(
    ("name", "shape", "correlation"),
    [
        ("kimi_linear_code.jsonl", (300, 26, 256, 8), 0.168),
        ("olmoe_sampled_code.jsonl", (299, 16, 64, 8), 0.184),
        ("mixtral_reasoning.json", (8386, 32, 8, 2), 0.086),
        ("olmoe_prose.jsonl", (512, 16, 64, 8), None),
        ("qwen3_30b_top6.route.csv", (129, 48, 128, 6), None),
    ],
)
def test_traces(data, name, shape, correlation):
    found = rows(f"inspect {data}/traces/{name}")[0]
    assert (found["tokens"], found["layers"], found["experts"], found["top_k"]) == shape
    assert correlation is None or found["request_correlation"] == approx(correlation, abs=0.005)


def test_each_config_agrees_with_its_preset(data):
    presets = {one["name"] for one in rows("presets")}
    configs = [path for path in data.glob("*model-configs/*.json") if path.stem in presets]
    assert len(configs) == 14
    for config in configs:
        ours, theirs = row(f"inspect {config.stem}"), row(f"inspect {config}")
        unshown = {key for key in ours if theirs[key] != ours[key]}
        assert unshown <= {"kv_bytes_per_token", "prefill_layers", "prefill_tail_tokens"}
        assert all(theirs[key] is None for key in unshown)


def test_two_configs_that_mislead(data):
    assert row(f"inspect {data}/more-model-configs/deepseek-v3.1-nvfp4")["weight_format"] == "nvfp4"
    nano = row(f"roofline --model {data}/more-model-configs/nemotron-3-nano.json --ep 1 --tokens-per-gpu 1")
    assert (nano["layers"], nano["kv_bytes_per_token"], round(nano["expert_weight_gb"], 1)) == (23, 6144, 58.7)


def test_published_placements_load(data):
    words = "run --tokens-per-gpu 8 --steps 2 --placement-file"
    assert (
        row(f"{words} {data}/placements/dsv4pro_trtllm_gen_ep32.yaml --model deepseek-v4-pro --ep 32")["slots"] == 384
    )
    assert row(f"{words} {data}/placements/ascend_toy_expert_map.json --top-k 2 --ep 2")["slots"] == 10


def reference(data, name):
    path = data.parent / "reference" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside MOECARLO_TEST_DATA")
    return path


def test_eplb_matches_the_original_in_every_layer(data):
    peaks = pd.read_csv(reference(data, "eplb_peaks.tsv"), sep="\t")
    for (name, policy, ep, slots, nodes), layers in peaks.groupby(["traffic", "placement", "ep", "slots", "nodes"]):
        keys = f"--ep {ep} --redundant-slots {slots - (128 if name == QWEN else 256)} --gpus-per-node {ep // nodes}"
        succeeds(f"{on(data, name)} {keys} --placement {policy} --steps 1 -o r.h5 --force")
        planned = contents("r.h5")["/points/0/planned_max_over_mean"][0]
        np.testing.assert_allclose(planned, layers["planned_max_over_mean"], atol=1e-3)


def test_calibration_on_ep8_and_ep16_predicts_ep4(data):
    found = rows(f"calibrate {reference(data, 'gb200_layer_times.tsv')} --model deepseek-v4-pro --ep 8,16")
    assert np.median([abs(one["residual_percent"]) for one in found if one["ep"] == 4]) < 4


@pytest.mark.release_only
@pytest.mark.parametrize(("name", "ep", "target"), [(QWEN, 32, 1.065), (OMNI, 64, 1.079), (R1, 32, 1.065)])
def test_refined_beats_eplb(data, name, ep, target):
    keys = f"--groups 1 --ep {ep} --redundant-slots {ep} --placement eplb,refined --dispatch random,optimal"
    eplb, eplb_optimal, refined, refined_optimal = column(f"{on(data, name)} {keys}", "max_over_mean")
    assert refined <= min(target, eplb + 3e-4) and refined_optimal <= eplb_optimal
