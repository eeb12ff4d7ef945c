"""The commands that the manual shows, on the demo's simulated files under the names that it uses."""

import re
import shlex
import shutil
from pathlib import Path

import geopandas
import pandas as pd
import pytest
from support.lake import chla

ROOT = Path(__file__).parents[2]


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    words = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [own[1:] for own in words if own[:1] == ["chla"] and own[1] != "demo"]


@pytest.mark.xdist_group("demo")
def test_from_imagery_zones_and_a_spreadsheet_to_the_report(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated = demo.parent / "simulated"
    shutil.copytree(simulated, "imagery")
    shutil.copy(simulated / "zones.geojson", "bays.geojson")
    pd.read_csv(simulated / "samples.csv").to_excel("samples.xlsx", index=False)
    tutorial = commands("docs/your-own-bay.md")
    assert [command[0] for command in commands("README.md")] == ["catalog", "init", "run"]
    for command in tutorial:
        result = chla(*command)
        assert result.exit_code == 0, result.output
    assert "rising in North Bay and falling in South Bay" in Path("out/report.html").read_text(
        encoding="utf-8"
    )
    Path("job.yaml").unlink()
    assert [chla(*command).exit_code for command in commands("README.md")] == [0, 0, 0]

    shutil.copy("out/export/chla.nc", "chlorophyll.nc")
    geopandas.read_file("bays.geojson").to_file("bays.gpkg")
    one_file, *_, export = commands("docs/other-cubes.md")
    (some_years,) = commands("docs/analysis.md")
    assert [chla(*command).exit_code for command in (one_file, export, some_years)] == [0, 0, 0]
    assert pd.read_csv("results/zone_trends.csv").verdict.tolist()[:2] == ["rising", "falling"]
