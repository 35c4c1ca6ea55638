"""The result file: who can open it, and what happens when it is damaged."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from harness import FLASH, ROOT, SMALL, assert_same_data, call, contents, refused, row, rows, succeeds
from pytest import approx

import moecarlo

RICH = f"{FLASH} --layers 2 --ep 8 --requests-per-gpu 5 --steps 70 --row-padding 4 --hardware gb200,h200"


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
@pytest.mark.parametrize("record", ["maxima", "gpus", "slots"])
def test_xarray_opens_every_group_with_named_dimensions(engine, record):
    summary = rows(f"run {RICH} --record {record} --interval 20 --window 3 --stride 1 -o r.h5")
    with xr.open_dataset("r.h5", group="summary", engine=engine) as table:
        assert set(table.data_vars) == set(summary[0])
        assert table["hardware"].values.tolist() == ["gb200", "h200"]
        assert table["expert_ms"].values.tolist() == [one["expert_ms"] for one in summary]
    for group, top_k in (("points/0", 6), ("points/1", 6), ("points/1/drafter", 3)):
        with xr.open_dataset("r.h5", group=group, engine=engine) as point:
            assert point["layer_ms"].dims == point["max_visits"].dims == ("step", "layer")
            assert point["placement"].dims == ("plan", "layer", "slot")
            assert point["plan_start"].values.tolist() == [0, 20, 40, 60]
            assert all({"units", "long_name"} <= set(array.attrs) for array in point.variables.values())
            assert ("gpu_visits" in point, "slot_visits" in point) == (record != "maxima", record == "slots")
            if record != "maxima":
                assert point["gpu_visits"].dtype == np.int32
                assert (point["gpu_visits"].sum("gpu") == 8 * 20 * top_k).all()


def test_points_that_differ_only_in_time_keys_share_their_samples():
    succeeds(f"run {RICH} -o r.h5")
    with h5py.File("r.h5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("moecarlo", 1)
        assert file["points/0/gpu_visits"] == file["points/1/gpu_visits"]
        assert file["points/0/layer_ms"] != file["points/1/layer_ms"]
        assert [axis[0].name for axis in file["points/0/popularity"].dims] == ["/points/0/layer", "/points/0/expert"]
        assert file["points/0/gpu_visits"].id.get_storage_size() < file["points/0/gpu_visits"].nbytes / 2
        Path("again.toml").write_text(file.attrs["sweep"])
    succeeds("run again.toml")
    assert_same_data("again.h5", "r.h5")


def test_a_point_has_the_same_samples_alone_and_on_any_threads():
    succeeds(f"run {SMALL} --seed 1 --threads 1 -o alone.h5")
    succeeds(f"run {SMALL} --seed 0,1,2 --threads 8 -o sweep.h5")
    alone, sweep = contents("alone.h5"), contents("sweep.h5")
    np.testing.assert_equal(alone["/points/0/gpu_visits"], sweep["/points/1/gpu_visits"])
    assert (sweep["/points/0/gpu_visits"] != sweep["/points/1/gpu_visits"]).any()


def test_target_se_stops_at_the_same_step_on_any_threads():
    words = "run --experts 64 --top-k 4 --ep 8 --tokens-per-gpu 16 --target-se 0.002"
    first = row(f"{words} --threads 1 -o 1.h5")
    assert row(f"{words} --threads 8 -o 8.h5") == first == row("analyze 8.h5")
    assert_same_data("1.h5", "8.h5")
    assert first["max_over_mean_se"] < 0.002 < row(f"{words} --steps {first['steps_sampled'] - 64}")["max_over_mean_se"]


def change_a_sample(path):
    with h5py.File(path) as file:
        chunk = file["points/0/gpu_visits"].id.get_chunk_info(1)
    data = bytearray(Path(path).read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 4
    Path(path).write_bytes(data)


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 2


@pytest.mark.parametrize(
    ("harm", "phrase"),
    [
        (change_a_sample, "checksum"),
        (lambda path: os.truncate(path, os.path.getsize(path) // 2), "cut short"),
        (lambda path: h5py.File(path, "w").close(), "not a moecarlo result"),
        (make_newer, "newer"),
    ],
)
def test_a_bad_result_file_is_refused_and_left_alone(harm, phrase):
    good = row(f"run {SMALL} -o r.h5")
    harm("r.h5")
    before = Path("r.h5").read_bytes()
    for words in ("analyze r.h5", "merge r.h5 -o m.h5", f"run {SMALL} -o r.h5"):
        refused(words, "r.h5", phrase)
    assert Path("r.h5").read_bytes() == before and os.listdir() == ["r.h5"]
    assert row(f"run {SMALL} -o r.h5 --force") == good


@pytest.mark.release_only
def test_a_changed_byte_anywhere_is_refused_or_harmless():
    good = succeeds(f"run {SMALL} -o r.h5 --format json").stdout
    data = Path("r.h5").read_bytes()
    for at in np.random.default_rng(0).integers(0, 70_000, 150):
        Path("bad.h5").write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        done = call("analyze bad.h5 --format json")
        assert done.returncode == 2 or done.stdout == good, at


def test_a_file_that_was_packed_again_still_opens():
    good = row(f"run {SMALL} -o r.h5")
    with h5py.File("r.h5", "r+") as file:
        visits = file["points/0"].pop("gpu_visits")[:]
        file["points/0"].create_dataset("gpu_visits", data=visits, compression="gzip")
    assert row("analyze r.h5") == good


def test_format_version_1_opens_whole():
    for name in ("format-1.h5", "format-1.toml"):
        shutil.copy(ROOT / "tests" / "data" / name, name)
    with moecarlo.open("format-1.h5") as result:
        stored = result.summary
        assert result.point(1)["slot_visits"].sum("slot").values.tolist() == [[24, 24]] * 5
    priced = rows("analyze format-1.h5 -o new.h5")
    for name in ("max_over_mean", "expert_ms", "step_ms"):
        assert [one[name] for one in priced] == approx(stored[name].tolist())
    old, new = contents("format-1.h5"), contents("new.h5")
    for name in ("/points/0/slot_visits", "/points/1/drafter/gpu_visits", "/points/0/placement"):
        np.testing.assert_equal(new[name], old[name])
    assert len(rows("roofline format-1.toml")) == len(stored)
