"""`chla map` with each model that a job may get by default, beside `gbdt-paper`. Simulated data."""

import os
from datetime import date

import xarray as xr
from archive import BANDS, simulated_archive
from harness import DATA, best_time, check
from map_process import time_map

import chla_cloud as cc
from chla_cloud.demo.coast import Coast, simulated_samples
from chla_cloud.demo.patches import simulated_matchups

archive, area = simulated_archive()
table = simulated_samples(BANDS, 500)
models = {kind: cc.train(table, kind=kind) for kind in ("gbdt-paper", "auto")}
models |= {
    "general": cc.load_model("general", sensor="sentinel-2"),
    "cnn": cc.train(simulated_matchups(BANDS, 150), kind="cnn"),
}
usage = {}
for name in models:  # after map_process.py, so that the caches are warm
    models[name].save(archive / "model.safetensors")
    last = "2021-12-31" if name == "cnn" else "2025-12-31"
    usage[name] = time_map(
        archive, area, archive / "model.safetensors", DATA / "ours", mask_ready=True, last=last
    )
    print(
        f"{name:11} {usage[name].seconds:6.1f} s {usage[name].cpu_seconds:6.1f} CPU s {usage[name].peak_gb:5.2f} GB",
        flush=True,
    )
for name in ("auto", "general"):
    check(f"{name} against gbdt-paper", usage[name].seconds / usage["gbdt-paper"].seconds, at_most=2)

cube = cc.open_cube(DATA / "ours")
scene = Coast(1024, 2048).scene(date(2020, 3, 1), BANDS, cloud_share=0)
sea = xr.Dataset({band: (("y", "x"), scene[band][:, 1024:].astype("float32")) for band in BANDS})
cores = os.cpu_count()
seas = xr.concat([sea] * 2 * cores, "time").chunk(time=1)
kernel_rate = 2 * 1024**2 / best_time(lambda: cc.predict(seas, models["cnn"], mask=False).compute())
map_rate = int(cube.chla.count()) / usage["cnn"].seconds / cores
print(f"cnn on {cube.sizes['time']} passes: {map_rate:,.0f} px/s a core; its kernel {kernel_rate:,.0f}")
check("share of the kernel's rate", map_rate / kernel_rate, at_least=0.7)
