"""Results for other programs: COGs for a GIS, CF NetCDF, and STAC items that describe them."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pystac
import rasterio
import shapely
import xarray as xr
from matplotlib.colors import to_rgba_array
from rasterio.crs import CRS
from rasterio.transform import array_bounds
from rasterio.warp import transform_bounds

from chla_cloud.imagery.grid import Window
from chla_cloud.report.atlas import Atlas
from chla_cloud.report.cogs import CogHeader, CogWriter
from chla_cloud.report.colours import CLASS_COLOURS, Scale, share_scale
from chla_cloud.report.netcdf import write_netcdf
from chla_cloud.report.pieces import PieceFinder, Pieces
from chla_cloud.stats.geography import Geography
from chla_cloud.store.cube import RASTERS
from chla_cloud.store.cube_reader import describe_cube
from chla_cloud.store.zarr_layout import SEASONS, SUMMARY, TREND

LEVELS = 255  # of a colour table; the last entry is no data
PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
CLAIMS = ("caution", "accuracy", "levels")  # the results' attributes that every file repeats


class Source(NamedTuple):
    """A store to export. Its rasters' values come from their pieces, never from the Dataset."""

    name: str
    dataset: xr.Dataset
    rasters: dict[str, Pieces]


class ExportedMap(NamedTuple):
    name: str
    variable: xr.DataArray
    pieces: Pieces
    steps: slice  # one of the first axis, if the variable has more than rows and columns
    scale: Scale | None


class NorthUp(NamedTuple):
    """The grid as a GIS wants it."""

    shape: tuple[int, int]
    crs: CRS
    transform: rasterio.Affine
    is_flipped: bool

    @classmethod
    def of(cls, geography: Geography) -> "NorthUp":
        y, x, (height, width) = geography.y, geography.x, geography.steps
        across = float(np.copysign(width, x[-1] - x[0]))
        left = x[0] - across / 2
        if geography.crs.is_geographic and x.min() >= 180:
            left -= 360
        transform = rasterio.Affine(across, 0, left, 0, -height, y.max() + height / 2)
        return cls((len(y), len(x)), CRS.from_user_input(geography.crs), transform, bool(y[0] < y[-1]))

    def turned(self, window: Window) -> Window:
        if not self.is_flipped:
            return window
        return window._replace(top=self.shape[0] - window.bottom, bottom=self.shape[0] - window.top)


def write_exports(atlas: Atlas, folder: Path, *, daily: bool) -> None:
    claims = {name: atlas.about[name] for name in CLAIMS if atlas.about.get(name)}
    sources, grid = list(_sources(atlas, claims)), NorthUp.of(atlas.geography)
    items = []
    with ThreadPoolExecutor(1) as beside:  # the NetCDF library takes one thread
        written = [
            beside.submit(write_netcdf, source.dataset, source.rasters, folder / f"{source.name}.nc")
            for source in sources
        ]
        for source in sources:
            title = source.dataset.attrs["title"]
            assets = {
                "netcdf": pystac.Asset(f"{source.name}.nc", title, None, "application/netcdf", ["data"])
            }
            for one in _maps(source, atlas, daily):
                said = {name: source.dataset.attrs[name] for name in CLAIMS if source.dataset.attrs.get(name)}
                assets |= _write_cogs(one, grid, said, folder)
            items.append(_item(source, grid, assets, atlas))
        for file in written:
            file.result()
    collection = {"type": "FeatureCollection", "features": items}
    (folder / "items.json").write_text(json.dumps(collection, indent=1), encoding="utf-8")


def _sources(atlas: Atlas, claims: dict[str, str]) -> Iterator[Source]:
    results, finder = atlas.results, PieceFinder(atlas.pixels)
    for store, dataset in ((SUMMARY, results.summary), (SEASONS, results.seasons), (TREND, results.trend)):
        names = [str(name) for name, variable in dataset.data_vars.items() if variable.ndim >= 2]
        rasters = {name: finder.of_result(results, store, name) for name in names}
        yield Source(store.removesuffix(".zarr"), dataset, rasters)
    if atlas.has_cube:
        cube, observed = describe_cube(atlas.output)
        analysed = cube.indexes["time"].isin(results.days)
        cube = cube.isel(time=analysed).drop_vars("version", errors="ignore")
        # The cube holds single values, and what its model claimed on the day that it was begun.
        cube.attrs |= {"caution": "", **claims, "levels": "mapped"}
        cube.chla.attrs |= {"comment": cube.attrs["caution"], "accuracy": cube.attrs.get("accuracy", "")}
        rasters = {name: finder.of_days(observed.select(analysed), name) for name in RASTERS}
        rasters["surface"] = finder.of_surface()
        yield Source("chla", cube, rasters)


def _maps(source: Source, atlas: Atlas, daily: bool) -> Iterator[ExportedMap]:
    def step_of(variable: str, step: int, label: str) -> ExportedMap:
        values, pieces = source.dataset[variable], source.rasters[variable]
        return ExportedMap(f"{source.name}_{label}", values, pieces, slice(step, step + 1), atlas.chla_scale)

    if source.name == "chla":
        for step, day in enumerate(source.dataset.indexes["time"] if daily else ()):
            yield step_of("chla", step, str(day.date()))
    elif source.name == "seasons":
        for step, season in enumerate(source.dataset.season.values):
            yield step_of("mean", step, f"{step + 1}_{re.sub(r'[^A-Za-z0-9]+', '-', season)[:40]}_mean")
    else:
        scales: dict[str, Scale | None] = dict.fromkeys(("mean", "median", "p90"), atlas.chla_scale)
        scales |= {"bloom_frequency": share_scale(), "percent_per_year": atlas.trend.scale}
        for name, pieces in source.rasters.items():
            if source.dataset[name].ndim == 2:
                yield ExportedMap(
                    f"{source.name}_{name}", source.dataset[name], pieces, slice(None), scales.get(name)
                )


def _write_cogs(
    one: ExportedMap, grid: NorthUp, claims: dict[str, str], folder: Path
) -> dict[str, pystac.Asset]:
    """The values; and since only bytes can have a colour table, for a scale a second file of its levels."""
    dtype, about = one.variable.dtype, one.variable.attrs
    described = {name: value for name, value in about.items() if name not in ("grid_mapping", "coordinates")}
    header = CogHeader(*grid[:3], dtype, np.nan if dtype.kind == "f" else None, described | claims)
    if classes := CLASS_COLOURS.get(str(one.variable.name)):
        header = header._replace(colours=(255 * to_rgba_array(classes)).round().astype("uint8"))
    names = {one.name: "data"}
    with ExitStack() as files:
        writers = [files.enter_context(CogWriter(folder / f"{one.name}.tif", header))]
        if one.scale:
            names[f"{one.name}_colour"] = "visual"
            low, high = one.scale.ends
            ends = {"colour_scale": f"{type(one.scale.norm).__name__} from {low:.4g} to {high:.4g}"}
            colours = one.scale.colours(np.linspace(0, 1, LEVELS), bytes=True)
            header = CogHeader(*grid[:3], np.dtype("uint8"), LEVELS, ends | claims, colours)
            writers.append(files.enter_context(CogWriter(folder / f"{one.name}_colour.tif", header)))
            # NaN sorts after infinity, and so takes the last level.
            edges = np.append(one.scale.norm.inverse((np.arange(1, LEVELS) - 0.5) / (LEVELS - 1)), np.inf)
            edges = np.asarray(edges, dtype)

        for region in sorted(one.pieces.regions, key=grid.turned):
            for writer in writers:
                writer.done_above(grid.turned(region).top)
            for window, values in one.pieces.read(region, one.steps):
                values = values.reshape(window.shape)[:: -1 if grid.is_flipped else 1]
                writers[0].add(grid.turned(window), values)
                if one.scale:
                    writers[1].add(grid.turned(window), np.searchsorted(edges, values).astype("uint8"))
        for writer in writers:
            writer.finish()
    title = about.get("long_name")
    return {
        name: pystac.Asset(f"{name}.tif", title, None, pystac.MediaType.COG, [role])
        for name, role in names.items()
    }


def _item(source: Source, grid: NorthUp, assets: dict[str, pystac.Asset], atlas: Atlas) -> dict[str, Any]:
    bounds = list(transform_bounds(grid.crs, "EPSG:4326", *array_bounds(*grid.shape, grid.transform)))
    days, code = atlas.results.days, grid.crs.to_epsg()
    properties = {
        "title": source.dataset.attrs["title"],
        "start_datetime": f"{days.min().date()}T00:00:00Z",
        "end_datetime": f"{days.max().date()}T23:59:59Z",
        "proj:code": f"EPSG:{code}" if code else None,
        "proj:shape": grid.shape,
        "proj:transform": tuple(grid.transform)[:6],
    }
    if description := f"{atlas.about.get('caution', '')} {atlas.about.get('accuracy', '')}".strip():
        properties["description"] = description
    geometry = shapely.geometry.mapping(shapely.box(*bounds))
    item = pystac.Item(
        source.name, geometry, bounds, None, properties, stac_extensions=[PROJECTION], assets=assets
    )
    return item.to_dict(include_self_link=False)
