import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_the_demo(path, demo, tmp_path):
    shutil.copytree(demo.parent, tmp_path / "chla-demo")
    notebook = nbformat.read(path, as_version=4)
    assert sum("USE_REAL_CATALOG = False" in cell.source for cell in notebook.cells) == 1
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in data for data in shown) and any("text/html" in data for data in shown)
