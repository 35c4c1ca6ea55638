"""The installed program, library and package, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, LONG, ROOT, succeeds

pytestmark = pytest.mark.release_only


def output(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def example(option):
    output("cmake", "-S", ROOT / "docs" / "example", "-B", "example", option)
    output("cmake", "--build", "example", "--target", "example", "--parallel", os.cpu_count())
    return output("example/example")


def test_an_installation_works_after_it_is_moved():
    output("cmake", "--install", BUILD, "--prefix", "first")
    os.rename("first", "moved")
    assert "gb200" in output("moved/bin/moecarlo", "presets")
    assert "h200 EP64: max/mean 1.1" in example(f"-DCMAKE_PREFIX_PATH={Path('moved').resolve()}")


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps") or "CONDA_PREFIX" in os.environ, reason="needs Debian's tools")
def test_the_debian_package_holds_a_working_program():
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("*.deb")
    assert "libhdf5" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, "root")
    assert "expert_ms" in output(
        "root/usr/bin/moecarlo", "roofline", "root/usr/share/moecarlo/configs/sweeps/models.toml"
    )


def test_the_wheel_installs_and_has_the_programs_version():
    shutil.copytree(ROOT / "python", "source")
    pip = [sys.executable, "-m", "pip"]
    output(*pip, "wheel", "--no-deps", "--no-build-isolation", "./source")
    (wheel,) = Path().glob("*.whl")
    assert wheel.name.split("-")[1] == succeeds("--version").stdout.split()[1]
    output(*pip, "install", "--no-deps", "--target", "site", wheel)
    succeeds("run --experts 8 --top-k 2 --ep 2 --tokens-per-gpu 4 -o r.h5")
    succeeds("report r.h5", env=os.environ | {"PYTHONPATH": str(Path("site").resolve())})
    assert Path("site/moecarlo/py.typed").exists() and "Findings" in Path("r.html").read_text()


@pytest.mark.skipif(not LONG, reason="builds everything again; set MOECARLO_LONG=1")
def test_a_project_can_fetch_this_one():
    assert "h200 EP64: max/mean 1.1" in example(f"-DMOECARLO_URL=file://{ROOT}")
