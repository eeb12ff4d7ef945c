"""What a user would write with xarray, flox, skyborn and rioxarray. As a script: `analyse|export OUTPUT ZONES`."""

import sys
from pathlib import Path

import flox.xarray
import geopandas
import numpy as np
import rioxarray  # noqa: F401
import xarray as xr
from rasterio.features import rasterize


def seasons(chla):
    grouped = (chla.chunk(time=-1) if chla.chunks else chla).groupby("time.season")
    return xr.Dataset({"mean": grouped.mean(), "median": grouped.median(), "count": grouped.count()})


def zonal(chla, zones):
    shapes = zones.to_crs(chla.rio.crs).geometry
    labels = rasterize(
        zip(shapes, range(len(shapes)), strict=True),
        chla.shape[1:],
        -1,
        transform=chla.rio.transform(),
        dtype="int32",
    )
    by = xr.DataArray(labels, dims=("y", "x"), name="zone")
    return xr.Dataset(
        {
            name: flox.xarray.xarray_reduce(chla, by, func=name, expected_groups=np.arange(len(shapes)))
            for name in ("nanmean", "nanmin", "nanmax", "count")
        }
    )


def trend(chla, method):
    """skyborn is 14 times slower with gaps, so they are filled first, which a sound test must not do."""
    from skyborn.calc.mann_kendall import mann_kendall_multidim

    test = {"seasonal": "correlated_seasonal", "seasonal-independent": "seasonal", "original": "original"}[
        method
    ]
    chla = chla.chunk(time=-1) if chla.chunks else chla
    if method != "original":
        chla = chla.resample(time="MS").median()
        chla = chla[: len(chla) // 12 * 12]

    def tested(block):
        series = np.moveaxis(block, -1, 0).astype("float64")
        series = np.where(
            np.isnan(series),
            np.nansum(series, axis=0) / np.maximum(np.isfinite(series).sum(axis=0), 1),
            series,
        )
        result = mann_kendall_multidim(series, test=test, **{"period": 12} if method != "original" else {})
        return result["trend"], result["p"]

    chla = chla.chunk(time=-1) if chla.chunks else chla
    slope, p_value = xr.apply_ufunc(
        tested,
        chla,
        input_core_dims=[["time"]],
        output_core_dims=[[], []],
        dask="parallelized",
        output_dtypes=[float] * 2,
    )
    return xr.Dataset({"slope": slope, "p_value": p_value})


def observed(output, days=32, pixels=256):
    cube = xr.open_zarr(output / "chla.zarr", chunks=None, decode_coords="all")
    cube = cube.isel(time=cube.observed.values)
    cube = cube.drop_vars([name for name, values in cube.variables.items() if values.dtype.kind in "OT"])
    return cube.drop_encoding().chunk(time=days, y=pixels, x=pixels).rio.write_crs(cube.rio.crs)


def analyse(output, zones):
    import dask

    chla = observed(output).chla
    results = {
        "trend": trend(chla, "seasonal"),
        "seasons": seasons(chla),
        "summary": chla.mean("time").to_dataset(),
    }
    writes = [
        result.to_zarr(output / f"peer/{name}.zarr", mode="w", compute=False)
        for name, result in results.items()
    ]
    table, *_ = dask.compute(zonal(chla, geopandas.read_file(zones)), *writes)
    table.to_dataframe().to_csv(output / "peer/zones.csv")


def export(output, zones):
    (output / "peer").mkdir(exist_ok=True)
    stores = {
        name: xr.open_zarr(output / f"{name}.zarr", decode_coords="all")
        for name in ("summary", "seasons", "trend")
    }
    for name, store in (stores | {"chla": observed(output, 1, 1024)}).items():
        store = store.drop_encoding().rio.write_crs(store.rio.crs)
        store = store.assign_coords(season=store.season.astype(object)) if "season" in store.coords else store
        compressed = {
            key: {"zlib": True, "complevel": 1, "chunksizes": store[key].data.chunksize} for key in store
        }
        store.drop_attrs().to_netcdf(output / f"peer/{name}.nc", encoding=compressed)
        maps = store["mean"].to_dataset("season") if name == "seasons" else store
        for key in (key for key in maps if maps[key].ndim == 2 and name != "chla"):
            maps[key].rio.to_raster(output / f"peer/{name}_{key}.tif", driver="COG", compress="deflate")


if __name__ == "__main__":
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    {"analyse": analyse, "export": export}[sys.argv[1]](*map(Path, sys.argv[2:]))
