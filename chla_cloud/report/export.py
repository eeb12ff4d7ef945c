"""Results for other programs: COGs for a GIS, CF NetCDF, and STAC items that describe them."""

import json
import os
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pystac
import rasterio.shutil
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from matplotlib.colors import ListedColormap, Normalize
from rasterio.warp import transform_bounds

from chla_cloud.errors import InputError
from chla_cloud.job.job import Job
from chla_cloud.report.colours import CLASS_COLOURS, Scale, chla_scale, share_scale, trend_scale
from chla_cloud.report.layers import thinned
from chla_cloud.stats.geography import spatial_dims
from chla_cloud.store.cube_reader import open_cube
from chla_cloud.store.output import holding
from chla_cloud.store.places import Place, place_of
from chla_cloud.store.zarr_layout import CUBE, SEASONS, SUMMARY, TREND, open_dataset

LEVELS = 255  # of a colour table; the last entry is no data
PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"


def export(source: Job | str | os.PathLike[str], *, daily: bool = False) -> Path | str:
    """Write a job's or an output folder's results to `export` in that folder. `daily` adds a COG for each pass."""
    results = source.folder if isinstance(source, Job) else place_of(source)
    if not all((results / name).exists() for name in (TREND, SEASONS, SUMMARY)):
        raise InputError(f"{results} holds no results. Run `chla analyse` first.")
    with holding(results) as output, output.stage() as stage:
        # Here, whatever cluster is current: the files are on this machine.
        with (stage / "export").as_folder() as folder, dask.config.set(scheduler="threads"):
            _write_files(results, folder, daily)
        output.replace(stage, ["export"])
    return (results / "export").address


def _write_files(results: Place, folder: Path, daily: bool) -> None:
    datasets = {
        name.removesuffix(".zarr"): open_dataset(results / name) for name in (SUMMARY, SEASONS, TREND)
    }
    if (results / CUBE).exists():
        datasets["chla"] = open_cube(str(results), chunks=(1, 1024, 1024)).drop_vars(
            ["chla_low", "chla_high"], errors="ignore"
        )
    period = datasets["trend"].attrs
    chla = chla_scale(thinned(datasets["seasons"]["mean"]).values)
    items = []
    with ThreadPoolExecutor(1) as beside:  # the NetCDF library takes one thread
        written = [
            beside.submit(_write_netcdf, dataset.copy(), folder / f"{name}.nc")
            for name, dataset in datasets.items()
        ]
        for name, dataset in datasets.items():
            assets = {
                "netcdf": pystac.Asset(
                    f"{name}.nc", dataset.attrs["title"], None, "application/netcdf", ["data"]
                )
            }
            for key, layer, scale in _layers(name, dataset, chla, daily):
                assets |= _write_cogs(_north_up(layer), scale, folder, f"{name}_{key}")
            items.append(_item(name, dataset, assets, period))
        for file in written:
            file.result()
    collection = {"type": "FeatureCollection", "features": items}
    (folder / "items.json").write_text(json.dumps(collection, indent=1), encoding="utf-8")


def _layers(
    name: str, dataset: xr.Dataset, chla: Scale, daily: bool
) -> Iterator[tuple[str, xr.DataArray, Scale | None]]:
    if name == "chla":
        for day in range(dataset.sizes["time"] * daily):
            yield str(dataset.indexes["time"][day].date()), dataset.chla[day], chla
        return
    if name == "seasons":
        for index, season in enumerate(dataset.season.values):
            yield (
                f"{index + 1}_{re.sub(r'[^A-Za-z0-9]+', '-', season)[:40]}_mean",
                dataset["mean"][index],
                chla,
            )
        return
    scales = dict.fromkeys(("mean", "median", "p90"), chla) | {"bloom_frequency": share_scale()}
    if name == "trend":
        scales["percent_per_year"] = trend_scale(
            thinned(dataset.percent_per_year).values, dataset.attrs["class_limits"][1]
        )
    for key, layer in dataset.data_vars.items():
        if layer.ndim == 2:
            yield str(key), layer, scales.get(str(key))


def _north_up(layer: xr.DataArray) -> xr.DataArray:
    rows, columns = spatial_dims(layer)
    if layer.rio.crs.is_geographic and layer[columns].min() >= 180:
        layer = layer.assign_coords({columns: layer[columns] - 360})
    layer = layer.isel({rows: slice(None, None, -1 if layer[rows][0] < layer[rows][-1] else 1)})
    layer = layer.rio.set_spatial_dims(columns, rows)
    return layer.rio.write_transform(layer.rio.transform(recalc=True)).rio.set_spatial_dims(columns, rows)


def _write_cogs(layer: xr.DataArray, scale: Scale | None, folder: Path, key: str) -> dict[str, pystac.Asset]:
    """The values; and since only bytes can have a colour table, for a scale a second file of its levels."""
    colours = CLASS_COLOURS.get(str(layer.name))
    files = {
        key: (layer, colours and Scale(ListedColormap(colours), Normalize(-0.5, len(colours) - 0.5)), "data")
    }
    if scale:
        levels = xr.apply_ufunc(
            _levels, layer, kwargs={"norm": scale.norm}, dask="parallelized", output_dtypes=["uint8"]
        )
        ends = {
            "colour_scale": f"{type(scale.norm).__name__} from {scale.norm.vmin:.4g} to {scale.norm.vmax:.4g}"
        }
        files[f"{key}_colour"] = levels.drop_attrs(deep=False).assign_attrs(ends), scale, "visual"
    assets = {}
    for name, (values, shown, role) in files.items():
        plain = folder / f"{name}.plain.tif"
        nodata = np.nan if values.dtype.kind == "f" else LEVELS if role == "visual" else None
        placed = values.drop_encoding().rio.set_spatial_dims(layer.rio.x_dim, layer.rio.y_dim)
        placed.rio.write_nodata(nodata, inplace=True).rio.to_raster(
            plain, tiled=True, lock=True, BIGTIFF="IF_SAFER"
        )
        if shown:
            places = np.linspace(0, 1, LEVELS) if role == "visual" else shown.norm(np.arange(shown.colours.N))
            with rasterio.open(plain, "r+") as file:
                file.write_colormap(
                    1, dict(enumerate(map(tuple, shown.colours(places, bytes=True).tolist())))
                )
        resampling = "average" if values.dtype.kind == "f" else "nearest"
        rasterio.shutil.copy(
            plain,
            folder / f"{name}.tif",
            driver="COG",
            compress="deflate",
            level=3,
            overview_resampling=resampling,
            BIGTIFF="IF_SAFER",
        )
        plain.unlink()
        assets[name] = pystac.Asset(
            f"{name}.tif", layer.attrs.get("long_name"), None, pystac.MediaType.COG, [role]
        )
    return assets


def _levels(values: np.ndarray, norm: Normalize) -> np.ndarray:
    places = np.ma.filled(norm(np.clip(np.nan_to_num(values), norm.vmin, norm.vmax)), 0)
    return np.where(np.isnan(values), LEVELS, np.rint((LEVELS - 1) * places)).astype("uint8")


def _write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    dataset = dataset.drop_encoding().reset_coords("spatial_ref")
    if "season" in dataset.coords:  # a CF coordinate variable is numeric, and names go beside it
        names = dataset.season.values.astype(object)
        numbered = "season", np.arange(1, len(names) + 1), {"long_name": "season number"}
        dataset = dataset.assign_coords(
            season=numbered, season_name=("season", names, {"long_name": "season"})
        )
    dataset = dataset.assign_coords(
        {name: texts.astype(object) for name, texts in dataset.variables.items() if texts.dtype.kind == "T"}
    )
    encoding: dict[Any, dict[str, Any]] = {}
    for name, variable in dataset.variables.items():
        variable.attrs = {
            key: np.array(value, variable.dtype) if key in ("flag_values", "flag_masks") else value
            for key, value in variable.attrs.items()
        }
        if variable.dtype.kind == "M":
            variable.attrs["units_metadata"] = "leap_seconds: none"
            encoding[name] = {"units": "seconds since 1970-01-01", "dtype": "float64", "_FillValue": None}
        elif name in dataset.dims:
            encoding[name] = {"_FillValue": None}
        elif variable.chunks:
            encoding[name] = {"zlib": True, "complevel": 1, "chunksizes": variable.data.chunksize}
    dataset.attrs = {
        key: json.dumps(value) if isinstance(value, dict) else value
        for key, value in dataset.attrs.items()
        if value != ""
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "endian-ness")  # Zarr calls the native order by its name
        dataset.to_netcdf(path, encoding=encoding, engine="netcdf4")


def _item(
    name: str, dataset: xr.Dataset, assets: dict[str, pystac.Asset], period: dict[Any, Any]
) -> dict[str, Any]:
    layer = _north_up(next(iter(dataset.data_vars.values())))
    bounds = list(transform_bounds(layer.rio.crs, "EPSG:4326", *layer.rio.bounds()))
    properties = {
        "title": dataset.attrs["title"],
        "start_datetime": f"{period['time_coverage_start']}T00:00:00Z",
        "end_datetime": f"{period['time_coverage_end']}T23:59:59Z",
        "proj:code": f"EPSG:{code}" if (code := layer.rio.crs.to_epsg()) else None,
        "proj:shape": layer.rio.shape,
        "proj:transform": tuple(layer.rio.transform())[:6],
    } | ({"description": period["caution"]} if period["caution"] else {})
    geometry = shapely.geometry.mapping(shapely.box(*bounds))
    item = pystac.Item(name, geometry, bounds, None, properties, stac_extensions=[PROJECTION], assets=assets)
    return item.to_dict(include_self_link=False)
