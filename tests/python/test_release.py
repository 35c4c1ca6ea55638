"""What was written against a release, or by it, keeps working."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import CASES, contents, refused, rows, succeeds
from pytest import approx

import moecarlo

RELEASE, SECOND_RELEASE = CASES / "release-0.1.0", CASES / "release-0.2.0"
# These commands list things, and may list more than they did. Their rows are matched by this column.
LISTED_BY = {"keys": "name", "presets": "name", "validate": "figure"}


@pytest.fixture(autouse=True)
def released_files(scratch_folder):
    for release in (RELEASE, SECOND_RELEASE):
        shutil.copytree(release, ".", dirs_exist_ok=True)


def pinned_outputs():
    for path in sorted(CASES.glob("release-*/outputs/*.json")):
        if path.stem != "validate":
            yield pytest.param(path, id=f"{path.parents[1].name}-{path.stem}")


def assert_prints_what_it_did(path):
    """Returns the rows."""
    pinned = json.loads(path.read_text())
    printed = rows(pinned["command"])
    if name := LISTED_BY.get(path.stem):
        by_name = {one[name]: one for one in printed}
        printed = [by_name[value] for value in pinned["columns"][name]]
    for column, expected in pinned["columns"].items():
        found = [one[column] for one in printed]
        if expected == "any text":
            assert any(isinstance(text, str) for text in found)
            continue
        if column == "default":  # only constant defaults are pinned; the others are prose
            found = [value if wanted is not None else None for value, wanted in zip(found, expected, strict=True)]
        assert found == approx(expected, rel=1e-6, abs=1e-7), column
    return printed


@pytest.mark.parametrize("path", pinned_outputs())
def test_a_command_prints_what_it_did(path):
    assert_prints_what_it_did(path)


@pytest.mark.release_only
def test_validate_agrees_with_every_published_figure():
    checks = assert_prints_what_it_did(RELEASE / "outputs" / "validate.json")
    assert len(checks) == 55
    assert all(abs(check["computed"] - check["published"]) <= check["tolerance"] for check in checks)
    errors = [check["error_percent"] for check in checks if check["figure"].startswith("EP8 step_ms predicted")]
    assert errors == approx([5.0, 3.8, 3.5, 5.8, 0.3, 0.9], abs=0.1)


def ids_of(path):
    with h5py.File(path) as file:
        points = [json.loads(point.attrs["provenance"])["samples_id"] for point in file["points"].values()]
        return json.loads(file.attrs["provenance"])["sweep_id"], points


def assert_keeps_the_samples(path):
    old, new = contents(RELEASE / "sweep.h5"), contents(path)
    for name in old:
        if name.startswith("/points/"):
            np.testing.assert_allclose(new[name], old[name], err_msg=name)


def test_points_keep_their_ids():
    succeeds("run sweep.toml -o new.h5")
    assert ids_of("new.h5") == ids_of("sweep.h5")


def test_a_result_opens_whole_in_python():
    stored = contents("sweep.h5")
    with moecarlo.open("sweep.h5") as result:
        assert result.summary["weight_format"].tolist() == ["fp8", "bf16", "fp8"]
        assert {f"/summary/{name}" for name in ["point", *result.summary]} == {
            name for name in stored if name.startswith("/summary/")
        }
        assert result.baseline["step_ms"].tolist() == approx([3] * len(result.baseline)) and result.notes
        for name, array in result.point(2, stage="drafter").variables.items():
            np.testing.assert_equal(array.values, stored[f"/points/2/drafter/{name}"])


def test_a_result_is_run_again_and_extended_without_force():
    assert "of 3 points from an earlier run, and sampled 0" in succeeds("run sweep.toml").stderr
    assert_keeps_the_samples("sweep.h5")
    shutil.copy(RELEASE / "sweep.h5", "sweep.h5")
    with open("sweep.toml", "a") as sweep:
        sweep.write("\n[[case]]\nseed = 1\n")
    assert "of 3 points from an earlier run, and sampled 1" in succeeds("run sweep.toml").stderr
    assert_keeps_the_samples("sweep.h5")


def test_shards_merge_with_each_other_and_with_new_ones():
    succeeds("merge sweep.0-of-2.h5 sweep.1-of-2.h5 -o merged.h5")
    assert_keeps_the_samples("merged.h5")
    succeeds("run sweep.toml --shard 1/2 -o new.h5")
    assert len(rows("merge sweep.0-of-2.h5 new.h5 -o mixed.h5")) == 3


@pytest.mark.parametrize(
    ("path", "model"), [("preset.h5", "qwen3.5-397b-a17b --layers 1"), ("config.h5", "config.json")]
)
def test_a_model_of_which_more_is_now_known_keeps_its_samples_and_gains_a_step_time(path, model):
    words = f"run --model {model} --ep 2 --tokens-per-gpu 8 --steps 2 --context 100"
    (old,), (new,) = rows(f"analyze {path} --time-model kernels"), rows(f"{words} --time-model kernels")
    assert old["attention_ms"] == new["attention_ms"] and old["step_ms"] > old["moe_ms"]
    assert "and sampled 0" in succeeds(f"{words} -o {path}").stderr


def test_the_kernel_model_asks_for_what_an_old_result_lacks():
    words = "analyze sweep.h5 --time-model kernels --baseline none"
    refused(words, "--kernels")
    refused(f"{words} --hardware h200", "attention", "vocabulary")
    assert len(rows("analyze sweep.h5 --time-model kernels --kernels hopper")) == 3


def test_a_stored_deployment_keeps_its_answer():
    pinned = json.loads((SECOND_RELEASE / "outputs" / "deploy.json").read_text())["columns"]
    succeeds("analyze deploy.h5 -o again.h5")
    with moecarlo.open("deploy.h5") as old, moecarlo.open("again.h5") as new:
        assert old.deployments["output_tokens_per_s_per_gpu"].tolist() == approx(pinned["output_tokens_per_s_per_gpu"])
        for name, column in old.deployments.items():
            assert new.deployments[name].tolist() == column.tolist(), name
    succeeds("report deploy.h5")
    assert "output tokens/s per GPU" in Path("deploy.html").read_text()
