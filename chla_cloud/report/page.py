"""The report: one HTML file that needs nothing else."""

import base64
import calendar
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
import shapely
from markupsafe import Markup
from PIL import Image

from chla_cloud import __version__
from chla_cloud.imagery.grid import Grid
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.report import charts, wording
from chla_cloud.report.accuracy import Accuracy
from chla_cloud.report.explorer import encode_layers, encode_zones
from chla_cloud.report.layers import Atlas
from chla_cloud.report.maps import draw_map
from chla_cloud.report.picture import Picture
from chla_cloud.store.csv_files import read_table
from chla_cloud.store.zarr_layout import CLASS_AREAS, MASKED, ZONE_DAYS, ZONE_TRENDS

RECENT_PASSES, ZONES_FIRST = 4, 8
MAX_SAMPLES = 60_000  # drawn on the series; more, as from sondes, become daily medians


@dataclass(frozen=True)
class Findings:
    """What a report tells, besides the results in the job's output."""

    job: Job
    model: Model
    grid: Grid
    recipe: dict[str, Any]  # how the cube was made, whatever the job says now
    water_km2: dict[str, float]
    passes: pd.DataFrame  # the cube's records of the days that were analysed
    last_run: dict[str, Any]
    zones: Mapping[str, shapely.Geometry]
    samples: Mapping[str, pd.DataFrame]  # by zone
    accuracy: Accuracy | None
    accuracy_problem: str
    backdrop: bytes | None  # a JPEG of the whole grid


def result_figures(atlas: Atlas) -> dict[str, Callable[[], Picture]]:
    def of(layer: Callable[[], Any]) -> Callable[[], Picture]:
        return lambda: draw_map([layer()], atlas.geography, atlas.caption)

    return {
        **{name: of(getattr(atlas, name)) for name in ("mean", "trend", "classes", "bloom", "count")},
        "seasons": lambda: draw_map(
            atlas.seasons(), atlas.geography, atlas.caption, "Mean chlorophyll-a by season"
        ),
        "passes": lambda: charts.draw_passes(read_table(atlas.folder / MASKED), atlas.caption),
        "masks": lambda: charts.draw_masks(read_table(atlas.folder / MASKED), atlas.caption),
    }


def render(findings: Findings, digest: str) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures as PNG files."""
    folder = findings.job.folder
    atlas = Atlas(folder)
    verdicts, masked = read_table(folder / ZONE_TRENDS), read_table(folder / MASKED)
    verdicts = verdicts.sort_values(
        ["verdict", "percent_per_year"],
        key=lambda column: column.map(wording.VERDICTS.index) if column.name == "verdict" else -column.abs(),
    )
    # The first screen shows some of each verdict, not only the rising.
    first = verdicts.groupby("verdict").cumcount().rank(method="first") <= ZONES_FIRST
    verdicts = pd.concat([verdicts[first], verdicts[~first]])
    drawers = result_figures(atlas) | (findings.accuracy.figures() if findings.accuracy else {})
    pictures = {name: (folder / f"maps/{name}.png").read() or draw().png() for name, draw in drawers.items()}

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= wording.FILTERS
    leaflet = files("xstatic.pkg.leaflet") / "data"
    ends = verdicts[["percent_low", "percent_high"]].abs().stack().dropna()
    page = environment.get_template("report.html").render(
        vars(findings),
        version=__version__,
        digest=digest,
        about=atlas.trends.attrs,
        headline=wording.headline(verdicts),
        sentence=wording.sentence,
        distinct=wording.distinct,
        kind_in_words=wording.kind_in_words(findings.model.kind, findings.model.calibrated),
        has_trends=verdicts.p_value.notna().any(),
        simulated=findings.passes.item_ids.str.startswith("SIMULATED").all(),
        scalings=Counter(
            re.sub(r", \d+, ", " ", rule)
            for listed in findings.passes.scaling
            for rule in json.loads(listed).values()
        ).most_common(),
        verdicts=verdicts.to_dict("records"),
        first=ZONES_FIRST,
        reach=max(ends.quantile(0.9) * 1.15 if len(ends) else 0, 2 * findings.job.trend.stable),
        classes=read_table(folder / CLASS_AREAS).to_dict("records"),
        masked=masked.drop(columns="time").sum(),
        fates=charts.FATES,
        cautions=charts.CAUTIONS,
        months=list(calendar.month_abbr),
        pictures={name: _inline(picture) for name, picture in pictures.items()},
        data=_explorer_data(findings, atlas, verdicts, masked),
        leaflet_js=Markup((leaflet / "leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0]),
        leaflet_css=Markup((leaflet / "leaflet.css").read_text("utf-8")),
    )
    return page, {f"{name}.png": picture for name, picture in pictures.items()}


def _explorer_data(
    findings: Findings, atlas: Atlas, verdicts: pd.DataFrame, masked: pd.DataFrame
) -> dict[str, Any]:
    grid, samples = findings.grid, findings.samples
    worth_seeing = masked.time[masked.valid >= 0.1 * masked.valid.max()]
    groups = {
        "Mean": [atlas.mean()],
        "Seasons": atlas.seasons(),
        "Trend": [atlas.trend()],
        "Trend classes": [atlas.classes()],
        "Blooms": [atlas.bloom()],
        "Observations": [atlas.count()],
        "Recent passes": atlas.passes(worth_seeing.tolist()[::-1][:RECENT_PASSES]),
    }
    groups = {name: own for name, own in groups.items() if name == "Mean" or not all(one.note for one in own)}
    if sum(map(len, samples.values())) > MAX_SAMPLES:
        samples = {
            name: own.groupby(own.time.dt.normalize()).chla.median().reset_index()
            for name, own in samples.items()
        }
    days = read_table(atlas.folder / ZONE_DAYS)
    return {
        "size": [grid.height * grid.pixel_size, grid.width * grid.pixel_size],
        "native": grid.pixel_size,
        "backdrop": findings.backdrop and _data_url("jpeg", findings.backdrop),
        **encode_layers(groups, atlas.geography),
        **encode_zones(findings.zones, verdicts, days, samples, atlas.geography, (grid.west, grid.north)),
    }


def _inline(png: bytes) -> str:
    file = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(file, "webp", quality=88, method=2)
    return _data_url("webp", file.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
