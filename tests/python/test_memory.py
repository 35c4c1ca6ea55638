"""Memory as the engines count it."""

import pandas as pd
import pytest
from harness import column, row, rows, succeeds
from measured import measured_and_predicted
from pytest import approx

STEP = "roofline --time-model kernels"


def test_each_verified_token_keeps_a_recurrent_state():
    words = f"{STEP} --model qwen3.5-397b-a17b --weight-format fp8 --hardware gb200 --ep 12 --context 2000"
    one, four = rows(f"{words} --requests-per-gpu 444 --tokens-per-request 1,4")
    assert four["state_gb"] == approx(4 * one["state_gb"], rel=0.03) and four["state_gb"] >= 444 * 4 * 0.18874
    assert not four["fits"] and four["max_requests_per_gpu"] == approx(140, rel=0.1)


def test_all_weights_count_under_the_roofline_too():
    words = "--model kimi-k3 --hardware h200 --ep 16 --requests-per-gpu 64 --context 4096 --steps 2"
    assert rows(f"plan {words}") == [] and row(f"roofline {words}")["fits"] is False


def test_fits_is_unknown_when_the_rest_of_the_model_is():
    sizes = "roofline --experts 64 --top-k 2 --layers 60 --hidden 8192 --expert-width 4096 --weight-format fp8 --ep 8"
    assert column(f"{sizes} --tokens-per-gpu 4 --hbm-gb 64,40", "fits") == [None, False]


def test_capacities_are_what_nvidia_smi_shows():
    found = column("roofline --model mixtral-8x7b --ep 1 --tokens-per-gpu 1 --hardware h100,h200,b200,gb200", "hbm_gb")
    assert found == approx([mib * 2**20 / 1e9 for mib in (81559, 143771, 183359, 189471)], abs=0.06)


def test_a_deployment_that_ran_fits():
    formats = "--weight-format nvfp4 --dense-format bf16 --kv-format fp8"
    found = row(f"{STEP} --model kimi-k2 {formats} --hardware b200 --ep 4 --requests-per-gpu 18 --context 9174")
    assert found["fits"] and 18 <= found["max_requests_per_gpu"] <= 35  # vLLM admits 29


@pytest.mark.parametrize(
    ("model", "kv_format", "token_bytes"),
    [
        ("deepseek-v3", "bf16", 61 * (512 + 64) * 2),
        ("kimi-k2", "fp8", 61 * (512 + 64)),
        ("deepseek-v3.2", "fp8", 61 * (656 + 132)),  # with scales, rope in BF16, and the indexer's key
        ("glm-5", "fp8", 78 * (656 + 132)),
        ("qwen3-235b-a22b", "bf16", 94 * 4 * 256 * 2),
        ("qwen3-30b-a3b", "bf16", 48 * 4 * 256 * 2),
        ("qwen3.5-397b-a17b", "bf16", 15 * 2 * 512 * 2),
        ("mixtral-8x7b", "bf16", 32 * 8 * 256 * 2),
        ("minimax-m2.5", "fp8", 62 * 8 * 256),
        ("gpt-oss-120b", "bf16", 18 * 8 * 128 * 2),
    ],
)
def test_a_token_takes_what_the_engines_store(model, kv_format, token_bytes):
    words = f"{STEP} --model {model} --kv-format {kv_format} --ep 8 --requests-per-gpu 1 --context 100000,200000"
    short, long = (one["kv_gb"] + one["state_gb"] for one in rows(words))
    assert (long - short) * 1e4 == approx(token_bytes)


def test_every_measured_step_fits(data):
    steps, ours = measured_and_predicted(data, "roofline")
    assert len(steps) > 100 and ours["fits"].all()


def test_nothing_qualifies_says_whether_fp8_would_help():
    words = "--model qwen3-235b-a22b --hardware h100 --input-tokens 100 --output-tokens 100 --steps 2"
    said = pd.Series([succeeds(f"size {words} --requests 50 --gpus {gpus}").stderr for gpus in (4, 2)])
    assert said.str.contains("FP8").all() and said.str.contains("would qualify").tolist() == [True, False]
