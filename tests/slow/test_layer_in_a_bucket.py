"""The monthly layer is updated in place on an object store."""

import numpy as np
import pandas as pd
import xarray as xr

import chla_cloud as cc
from chla_cloud.store.places import place_of


def test_an_update_in_a_bucket_equals_a_fresh_run_on_disk(lake, bucket):
    def analysed(**settings):
        job = lake.job(**settings)
        cc.map(job)
        return cc.analyse(job)

    output = f"{bucket.url}/layer"
    lake.add("2021-01-01", lake.scene(4))
    lake.add("2022-06-01", lake.scene(9))
    analysed(output=output)
    lake.add("2022-08-01", lake.scene(20))
    pd.testing.assert_frame_equal(analysed(output=output), analysed())
    assert cc.status(lake.job(output=output))["analysis"] == "done"
    for name in ("monthly.zarr", "summary.zarr"):
        stored = xr.open_zarr((place_of(output) / name).zarr_store, chunks=None)
        xr.testing.assert_equal(stored, xr.open_zarr(lake.folder / "out" / name, chunks=None))
    table = cc.zonal(cc.open_cube(output).chla, lake.folder / "area.geojson")
    np.testing.assert_allclose(table["mean"], pd.read_csv(lake.folder / "out/zones.csv")["mean"], rtol=1e-6)
