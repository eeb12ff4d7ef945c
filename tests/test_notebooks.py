import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

import chla_cloud as cc

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_the_demo(path, demo, tmp_path):
    shutil.copytree(demo.parent, tmp_path / "chla-demo")
    notebook = nbformat.read(path, as_version=4)
    assert sum("USE_REAL_CATALOG = False" in cell.source for cell in notebook.cells) == 1
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in data for data in shown) and any("text/html" in data for data in shown)


def test_the_examples_are_the_studies():
    beibu, hong_kong = (cc.Job.load(ROOT / f"examples/{name}.yaml") for name in ("beibu-gulf", "hong-kong"))
    months = [int(day[5:7]) % 12 // 3 for day in beibu.scenes.include]
    assert [months.count(season) for season in range(4)] == [12, 4, 7, 11]
    assert (beibu.sensor, beibu.zones.exists(), hong_kong.pixel_size) == ("landsat", True, 10)


def test_summaries_show_text_as_text_and_no_token(lake):
    lake.add("2021-01-01")["id"] = "<script>"
    job = lake.job(seasons={"<b>wet": [1]})
    passes = cc.search(job)
    secret = cc.Job.load(lake.folder / "job.yaml", catalog="https://host/stac?key=SECRET", bloom=7)
    pages = [
        one._repr_html_() for one in (secret, passes, passes[0], passes.scenes[0], cc.load_model(job.model))
    ]
    assert not any(word in page for page in pages for word in ("<script>", "<b>wet", "SECRET"))
    for page, fact in zip(
        pages, ["bloom", "1 in &lt;b&gt;wet", "2021-01-01", "baseline 03.01", "held out"], strict=True
    ):
        assert fact in page
