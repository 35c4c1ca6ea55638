"""The rules of docs/architecture.md that a compiler does not check."""

import subprocess
from pathlib import Path

import pytest
from harness import ROOT

pytestmark = pytest.mark.release_only


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("io/a.cpp", "sim/shape.hpp", True),
        ("sim/deep/a.hpp", "analysis/b.hpp", False),
        ("io/a.cpp", "../cli/b.hpp", False),
        ("sweep/resolve/a.cpp", "sweep/run/b.hpp", False),
    ],
)
def test_the_build_refuses_an_include_from_a_higher_layer(file, header, allowed):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(f'#include "{header}"\n')
    check = ["cmake", f"-DROOT={Path.cwd()}", "-P", ROOT / "cmake" / "check_layers.cmake"]
    done = subprocess.run(check, capture_output=True, text=True)
    assert (done.returncode == 0, file in done.stderr) == (allowed, not allowed)
