import os
from pathlib import Path

import pytest
from harness import PROGRAM


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOECARLO_PROGRAM", PROGRAM)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.fixture
def data():
    """Other people's dumps, which are not in this repository."""
    if "MOECARLO_TEST_DATA" not in os.environ:
        pytest.skip("MOECARLO_TEST_DATA is not set")
    return Path(os.environ["MOECARLO_TEST_DATA"])
