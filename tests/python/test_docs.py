"""Runs what the docs show. A block marked `sh` or `python` is run; one marked `text` needs things that a test lacks,
or is run by test_doc_figures.py."""

import os
import re
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pytest
from harness import BUILD, PROGRAM, ROOT
from writers import save_pt, with_dense_layer

pytestmark = pytest.mark.release_only
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def checkout(monkeypatch):
    """The files that the examples name."""
    for name, target in {"configs": ROOT / "configs", "build": BUILD}.items():
        os.symlink(target, name)
    monkeypatch.setenv("PATH", f"{BUILD}{os.pathsep}{os.environ['PATH']}")
    generator = np.random.default_rng(0)
    counts = generator.poisson(500 * generator.lognormal(0, 0.7, (58, 256)))
    save_pt("dump.pt", {"logical_count": with_dense_layer(with_dense_layer(with_dense_layer(counts, 0), 0), 0)})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run_and_the_links_lead_somewhere(page, checkout):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists()
    for language, program in (("sh", ["bash", "-e", "-o", "pipefail"]), ("python", [sys.executable])):
        lines = "".join(re.findall(rf"```{language}\n(.*?)```", text, re.S)).splitlines()
        # .ci/run calls the scripts itself.
        script = "\n".join(line for line in lines if not line.startswith("scripts/"))
        done = subprocess.run([*program, "-c", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_the_key_reference_is_current():
    fresh = subprocess.check_output([sys.executable, ROOT / "scripts" / "key_reference.py", PROGRAM], text=True)
    assert (ROOT / "docs" / "keys.md").read_text() == fresh


@pytest.mark.parametrize("path", sorted((ROOT / "docs" / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run_and_draw(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")
    notebook = nbclient.NotebookClient(nbformat.read(path, 4), timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
