"""`chla map` with every kind of model, beside `gbdt-paper` or odc-stac with its own library. Simulated data.

With the argument `defaults`, only `auto` and `general` are timed.
"""

import os
import pickle
import sys
from datetime import date

import xarray as xr
from archive import BANDS, simulated_archive
from harness import DATA, best_time, check, record, time_process
from map_peers import LANDSAT_ASSETS
from map_process import PEERS, prepare_models, time_map
from model_peers import LIBRARIES, PlainModel, oc3

import chla_cloud as cc
from chla_cloud.demo.cnn_matchups import simulated_matchups
from chla_cloud.demo.coast import Coast, simulated_samples
from chla_cloud.models.recipes import METHODS

archive, area = simulated_archive()
table = simulated_samples(BANDS, 500)
models = {
    "gbdt-paper": cc.train(table, kind="gbdt-paper"),
    "auto": cc.train(table, start_from="general"),
    "general": cc.load_model("general", sensor="sentinel-2"),
}
defaults_only = sys.argv[1:] == ["defaults"]
if not defaults_only:
    models["cnn"] = cc.train(simulated_matchups(BANDS, 150), kind="cnn")
usage, saved = {}, DATA / "model.safetensors"
time_map(archive, area, prepare_models(archive), DATA / "ours")  # fills the page cache
for name in models:
    models[name].save(saved)
    time_map(archive, area, saved, DATA / "ours", last="2019-01-31")  # compiles its kernels
    last = "2021-12-31" if name == "cnn" else "2025-12-31"
    usage[name] = time_map(archive, area, saved, DATA / "ours", last=last)
    given = "the coast, 37 passes" if name == "cnn" else "the coast, 72 passes"
    record(f"map with {name}, from nothing", "command", given, usage[name].seconds)
for name in ("auto", "general"):
    check(f"{name} against gbdt-paper", usage[name].seconds / usage["gbdt-paper"].seconds, at_most=1.4)
if defaults_only:
    sys.exit()

cube = cc.open_cube(DATA / "ours")
scene = Coast(1024, 2048).scene(date(2020, 3, 1), BANDS, cloud_share=0)
sea = xr.Dataset({band: (("y", "x"), scene[band][:, 1024:].astype("float32")) for band in BANDS})
cores = os.cpu_count()
seas = xr.concat([sea] * 2 * cores, "time").chunk(time=1)
kernel_rate = 2 * 1024**2 / best_time(lambda: cc.predict(seas, models["cnn"], mask=False).compute())
map_rate = int(cube.chla.count()) / usage["cnn"].seconds / cores
print(f"cnn on {cube.sizes['time']} passes: {map_rate:,.0f} px/s a core; its kernel {kernel_rate:,.0f}")
check("share of the kernel's rate", map_rate / kernel_rate, at_least=0.7)

archive, area = simulated_archive(12, 2432)
table = simulated_samples(LANDSAT_ASSETS[:6], 300).astype("float32")
for kind, library in (LIBRARIES | {"oc3": "NumPy"}).items():
    model, plain = cc.train(table, kind=kind), oc3
    if kind in LIBRARIES:
        features = model.estimator.features
        plain = PlainModel(kind, features, METHODS[kind].learner, table).fit(table).fastest()
    model.save(saved)
    (archive / "plain.pickle").write_bytes(pickle.dumps(plain))
    time_map(archive, area, saved, DATA / "ours-kinds")
    ours = time_map(archive, area, saved, DATA / "ours-kinds", mask_ready=True)
    peer = time_process(PEERS, "any", archive, DATA / "ours-kinds", DATA / "theirs.zarr")
    record(
        f"map with {kind}",
        "command",
        "the coast, 12 passes of 2432²",
        ours.seconds,
        f"odc-stac + {library}",
        peer.seconds,
    )
