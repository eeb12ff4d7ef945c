"""The report: one HTML file that needs nothing else."""

import base64
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from chla_cloud import __version__
from chla_cloud.imagery.grid import Grid
from chla_cloud.job.job import Job
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.model import Model
from chla_cloud.report import charts, wording
from chla_cloud.report.accuracy import sample_figures
from chla_cloud.report.atlas import Atlas
from chla_cloud.report.explorer import encode_layers, encode_zones
from chla_cloud.report.layers import MapLayer
from chla_cloud.report.picture import Picture
from chla_cloud.report.zone_summaries import VERDICTS, ZoneSummary, headline, main_zones, summarise_zones
from chla_cloud.store.model_assessment import ModelAssessment

RECENT_PASSES = 4
TABLE_ROWS = 200
SMALL_PICTURE = 120_000  # bytes; a larger PNG goes into the page as WebP


@dataclass(frozen=True)
class Provenance:
    """How a job's results came about. Those of another's cube have none."""

    job: Job
    model: Model
    grid: Grid
    recipe: Mapping[str, Any]  # how the cube was made, whatever the job says now
    water_km2: Mapping[str, float]
    passes: pd.DataFrame  # the cube's records of the days that were analysed
    simulated: bool
    last_run: Mapping[str, Any]
    samples: pd.DataFrame | None  # with their `zone`
    assessment: ModelAssessment | None
    advice: str  # on training again
    backdrop: bytes | None  # a JPEG of the whole grid

    @property
    def scalings(self) -> list[tuple[str, int]]:
        """How stored values became reflectance, and for how many scenes."""
        rules = (rule for listed in self.passes.scaling for rule in json.loads(listed).values())
        return Counter(re.sub(r", \d+, ", " ", rule) for rule in rules).most_common()

    @property
    def failures(self) -> dict[str, str]:
        """The last run's, within the job's dates, which may since have been cut."""
        first, last = str(self.job.first_day), str(self.job.last_day)
        return {day: why for day, why in self.last_run.get("failures", {}).items() if first <= day <= last}

    @property
    def gaps(self) -> list[tuple[str, str]]:
        first, last = str(self.job.first_day), str(self.job.last_day)
        gaps = self.last_run.get("search", {}).get("gaps", [])
        return [(max(start, first), min(end, last)) for start, end in gaps if start <= last and end >= first]

    @property
    def is_sound(self) -> bool:
        """Whether the model has shown its worth in this water."""
        model = self.model
        return bool(model.local_validation.beats_baseline) and (model.simulated or not model.caution)


def result_figures(atlas: Atlas) -> dict[str, Callable[[], Picture]]:
    figures = {
        "mean": atlas.draw_mean,
        "seasons": atlas.draw_seasons,
        "trend": lambda: atlas.draw(atlas.trend),
        "classes": lambda: atlas.draw(atlas.classes),
        "bloom": lambda: atlas.draw(atlas.bloom),
        "count": lambda: atlas.draw(atlas.count),
    }
    if atlas.has_cube:
        figures["passes"] = lambda: charts.draw_passes(atlas.results.masks, atlas.caption)
        figures["masks"] = lambda: charts.draw_masks(atlas.results.masks, atlas.caption)
    return figures


def render(
    atlas: Atlas, provenance: Provenance | None, drawn: Mapping[str, bytes]
) -> tuple[str, dict[str, bytes]]:
    """The page, and its figures as PNG files. Those that are `drawn` already are not drawn again."""
    results = atlas.results
    zones = summarise_zones(results)
    drawers = result_figures(atlas)
    if provenance and provenance.assessment:
        drawers |= sample_figures(provenance.assessment, SENSORS[provenance.job.sensor])
    unfit = _figures_without_content(atlas)
    pictures = {name: drawn.get(name) or draw().png() for name, draw in drawers.items() if name not in unfit}
    ends = np.abs([end for zone in zones if zone.has_rate for end in (zone.percent_low, zone.percent_high)])

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {function.__name__: function for function in wording.FILTERS}
    leaflet = files("xstatic.pkg.leaflet") / "data"
    page = environment.get_template("report.html").render(
        version=__version__,
        made=provenance,
        results=results,
        settings=results.settings,
        about=atlas.about,
        seasons=[layer.title for layer in atlas.seasons],
        zones=zones,
        main_zones=main_zones(zones),
        table_rows=TABLE_ROWS,
        verdicts=[verdict for verdict in VERDICTS if any(zone.verdict == verdict for zone in zones)],
        headline=headline(zones, results.days),
        has_rates=len(ends) > 0,
        reach=max(1.15 * np.nanquantile(ends, 0.9) if len(ends) else 0, 2 * results.settings.trend.stable),
        fates=charts.FATES,
        cautions=wording.CAUTIONS,
        model_in_words=wording.model_in_words,
        pictures={name: _inline(picture) for name, picture in pictures.items()},
        data=_explorer_data(atlas, zones, provenance),
        leaflet_js=Markup((leaflet / "leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0]),
        leaflet_css=Markup((leaflet / "leaflet.css").read_text("utf-8")),
    )
    return page, {f"{name}.png": picture for name, picture in pictures.items()}


def _figures_without_content(atlas: Atlas) -> set[str]:
    names = set()
    if len(atlas.results.days) == 1:
        names |= {"bloom", "count", "passes", "masks"}
    if len(atlas.seasons) < 2:
        names.add("seasons")
    if atlas.classes.note:
        names |= {"trend", "classes"}
    return names


def _explorer_data(
    atlas: Atlas, zones: Sequence[ZoneSummary], provenance: Provenance | None
) -> dict[str, Any]:
    backdrop = provenance.backdrop if provenance else None
    return {
        "backdrop": backdrop and _data_url("jpeg", backdrop),
        **encode_layers(_layer_groups(atlas), atlas),
        **encode_zones(zones, atlas, provenance.samples if provenance else None),
    }


def _layer_groups(atlas: Atlas) -> dict[str, list[MapLayer]]:
    if len(atlas.results.days) == 1:
        return {"Chlorophyll-a": [atlas.mean]}
    groups = {"Mean": [atlas.mean]}
    if len(atlas.seasons) > 1:
        groups["Seasons"] = atlas.seasons
    if not atlas.classes.note:
        groups |= {"Trend": [atlas.trend], "Trend classes": [atlas.classes]}
    groups |= {"Blooms": [atlas.bloom], "Observations": [atlas.count]}
    if atlas.has_cube:
        masks = atlas.results.masks
        worth_seeing = masks.time[masks.valid >= 0.1 * masks.valid.max()]
        groups["Recent passes"] = atlas.passes(list(worth_seeing.nlargest(RECENT_PASSES)))
    return groups


def _inline(png: bytes) -> str:
    if len(png) <= SMALL_PICTURE:
        return _data_url("png", png)
    file = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").save(file, "webp", quality=88, method=0)
    return _data_url("webp", file.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
