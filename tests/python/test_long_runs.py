"""Resuming, extending and sharding. With MOECARLO_LONG=1 a run is killed at 50 moments, and not at a few."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest
from harness import BUILD, LONG, PROGRAM, SMALL, assert_same_data, call, refused, rows, succeeds

SWEEP = """model = "deepseek-v4.1-flash"
layers = 4
ep = [8, 16]
requests_per_gpu = [4, 8, 16]
tokens_per_request = 4
routing = "lognormal"
record = ["gpus", "maxima"]
hardware = ["gb200", "b200"]
steps = 300
"""


@pytest.fixture
def unbroken():
    """Writes whole.h5, and gives the seconds that it took."""
    Path("s.toml").write_text(SWEEP)
    start = time.perf_counter()
    succeeds("run s.toml -o whole.h5")
    return time.perf_counter() - start


def resume_and_compare():
    said = succeeds("run s.toml").stderr
    assert_same_data("s.h5", "whole.h5")
    assert sorted(os.listdir()) == ["s.h5", "s.toml", "whole.h5"]
    os.remove("s.h5")
    return said


def start(words="run s.toml"):
    return subprocess.Popen([PROGRAM, *words.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for_a_part(process, folder="s.h5.parts"):
    while not list(Path(folder).glob("*.part")):
        assert process.poll() is None


def test_a_run_killed_at_any_moment_resumes_to_the_same_data(unbroken):
    moments = 50 if LONG else 4
    for moment in range(moments):
        with start() as process:
            time.sleep(unbroken * (moment + 0.5) / moments)
            process.send_signal([signal.SIGKILL, signal.SIGTERM, signal.SIGINT][moment % 3])
        resume_and_compare()


def test_finished_points_are_not_sampled_again_unless_damaged(unbroken):
    for damaged in (False, True):
        with start() as process:
            wait_for_a_part(process)
            process.kill()
        for part in Path("s.h5.parts").glob("*.part") if damaged else []:
            part.write_bytes(part.read_bytes()[:500] + b"?" + part.read_bytes()[501:])
        assert ("was damaged" if damaged else "reused the samples") in resume_and_compare()


@pytest.mark.release_only
def test_a_run_whose_writes_fail_resumes_to_the_same_data(unbroken):
    size = os.path.getsize("whole.h5")
    preload = {"LD_PRELOAD": str(BUILD / "tests" / "libmoecarlo_full_disk.so")}
    for share in [n / 20 for n in range(20)] if LONG else [0, 0.6]:
        limit = int(size * share)
        full = call("run s.toml", env=os.environ | preload | {"FULL_DISK_AFTER": str(int(1.4 * limit))})
        assert full.returncode == 1 and "No space left" in full.stderr and not os.path.exists("s.h5")
        assert "s.h5'" in full.stderr and ".tmp" not in full.stderr
        resume_and_compare()
        capped = call(
            "run s.toml", preexec_fn=lambda most=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        )
        assert capped.returncode == 1 and "too large" in capped.stderr and not os.path.exists("s.h5")
        resume_and_compare()


def test_extending_samples_only_the_new_points_and_leaves_a_notebook_alone():
    succeeds(f"run {SMALL} --seed 1 -o r.h5")
    with h5py.File("r.h5") as notebook:
        assert "of 1 point from an earlier run, and sampled 2" in succeeds(f"run {SMALL} --seed 0,1,2 -o r.h5").stderr
        assert notebook["points/0/gpu_visits"][:].sum() == 100 * 3 * 8 * 32 * 8
    succeeds(f"run {SMALL} --seed 0,1,2 -o fresh.h5")
    assert_same_data("r.h5", "fresh.h5")


def test_a_file_is_not_replaced_by_one_that_holds_less():
    Path("t.csv").write_text("5,5,1,1\n")
    words = "run --traffic t.csv --top-k 2 --ep 2 --tokens-per-gpu 4 -o r.h5 --seed"
    succeeds(f"{words} 0,1")
    refused(f"{words} 0", "seed = 1", "--force")
    refused(f"{words} 0,1 --hardware h200", "would not give")
    Path("t.csv").write_text("5,5,1,2\n")
    refused(f"{words} 0,1", "'t.csv' has changed")
    assert "reused" not in succeeds(f"{words} 0 --force").stderr
    with h5py.File("r.h5", "r+") as file:
        file["points/0/mine"] = 1
    refused(f"{words} 0", "/points/0/mine")


def test_two_runs_on_one_output_do_not_harm_each_other(unbroken):
    with start() as first:
        wait_for_a_part(first)
        first.send_signal(signal.SIGSTOP)
        second = call("run s.toml --force")
        first.send_signal(signal.SIGCONT)
    assert second.returncode == 2 and "another moecarlo" in second.stderr and first.returncode == 0
    assert_same_data("s.h5", "whole.h5")


def test_dry_run_estimates_and_a_run_too_large_for_the_disk_is_refused(unbroken):
    points = rows("run s.toml --dry-run")
    assert len(points) == 24 and sorted(os.listdir()) == ["s.toml", "whole.h5"]
    assert sum(point["expected_mb"] for point in points) == pytest.approx(os.path.getsize("whole.h5") / 1e6, rel=0.4)
    refused("run --model kimi-k3 --ep 1024 --tokens-per-gpu 64 --steps 1e9 --seed 0,1,2,3 -o big.h5", "disk space")


def test_merged_shards_equal_the_unsharded_run(unbroken):
    for shard in (0, 2, 4):
        succeeds(f"run s.toml --shard {shard}/5")
    for task in (11, 13):
        slurm = {"ID": task, "MIN": 10, "MAX": 14, "COUNT": 5}
        succeeds(
            "run s.toml --shard auto", env=os.environ | {f"SLURM_ARRAY_TASK_{k}": str(v) for k, v in slurm.items()}
        )
    succeeds("run s.toml --shard 1/5 --seed 9 -o other.h5")
    rest = "s.4-of-5.h5 s.0-of-5.h5 s.3-of-5.h5 s.2-of-5.h5 -o s.h5"
    refused(f"merge {rest}", "missing shard 1/5")
    refused(f"merge s.1-of-5.h5 s.2-of-5.h5 {rest}", "shard 2/5 is repeated")
    refused(f"merge other.h5 {rest}", "'other.h5' is foreign")
    assert rows(f"merge s.1-of-5.h5 {rest}") == rows("analyze whole.h5")
    assert_same_data("s.h5", "whole.h5")


def test_shards_may_be_empty_and_carry_their_baseline():
    words = (
        "run --model deepseek-v4.1-flash --ep 8 --requests-per-gpu 9,20 --baseline deepseek-v4.1-flash-gb200 --steps 5"
    )
    for shard in range(3):
        succeeds(f"{words} --shard {shard}/3 -o {shard}.h5")
    assert rows("merge 0.h5 1.h5 2.h5 -o merged.h5") == rows(f"{words} -o whole.h5")
    assert_same_data("merged.h5", "whole.h5")


def test_the_default_threads_respect_a_slurm_allocation():
    said = succeeds(f"run {SMALL} --dry-run", env=os.environ | {"SLURM_CPUS_PER_TASK": "1"}).stderr
    assert "on 1 thread," in said


@pytest.mark.release_only
@pytest.mark.parametrize(
    "keys", ["", "--drift 0.2 --drift-steps 500 --interval 300 --window 20 --stride 7 --dispatch vllm --target-se 1e-6"]
)
@pytest.mark.parametrize("damage", ["none", "cut", "changed"])
def test_a_killed_point_resumes_from_its_blocks(keys, damage):
    words = "run --experts 64 --top-k 4 --layers 4 --routing lognormal --ep 8 --redundant-slots 8 --tokens-per-gpu 64"
    words += f" --steps {15_000 if keys else 80_000} {keys}"
    with subprocess.Popen([PROGRAM, *words.split(), "-o", "r.h5"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(p.stat().st_size > 1e5 for p in Path().glob("r.h5.parts/*.partial")):
            time.sleep(0.001)
        process.kill()
    (partial,) = Path().glob("r.h5.parts/*.partial")
    kept = partial.read_bytes()
    partial.write_bytes(
        {"none": kept, "cut": kept[:70_001], "changed": kept[:9000] + bytes(3000) + kept[12_000:]}[damage]
    )
    said = succeeds(f"{words} -o r.h5").stderr
    assert damage == "changed" or "carried on from" in said
    succeeds(f"{words} -o whole.h5")
    assert_same_data("r.h5", "whole.h5")
    assert not Path("r.h5.parts").exists()


def test_a_long_run_says_so_at_once_on_a_pipe():
    words = "run --model deepseek-v3 --ep 64 --tokens-per-gpu 64 --steps 1000000000"
    with subprocess.Popen([PROGRAM, *words.split()], stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.kill()
    assert "will take roughly" in first and " h " in first


@pytest.mark.parametrize("command", ["plan", "explain", "place --engine sglang -o p.json"])
def test_other_commands_take_a_dry_run(command):
    found = rows(f"{command} --model qwen3-30b-a3b --ep 8 --tokens-per-gpu 8 --steps 100000000 --dry-run")
    assert found[0]["expected_seconds"] > 60 and not Path("p.json").exists()


@pytest.mark.release_only
@pytest.mark.parametrize(
    "keys", ["--target-se 0.0005", "--drift 0.3 --target-se 0.005", "--placement linear --target-se 0.0005"]
)
def test_a_dry_run_foresees_the_size_under_target_se(keys):
    words = "run --model deepseek-v3 --layers 2 --ep 32 --tokens-per-gpu 128 --redundant-slots 32"
    words += f" --routing lognormal {keys}"
    (expected,) = rows(f"{words} --dry-run")
    succeeds(f"{words} -o r.h5")
    assert 1 / 3 < expected["expected_mb"] * 1e6 / Path("r.h5").stat().st_size < 3
