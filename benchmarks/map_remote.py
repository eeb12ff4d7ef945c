"""`chla map` from a server with 50 ms of latency, on a simulated coast where a third of the tiles hold no water."""

from archive import simulated_archive
from harness import DATA, check, record, time_process
from map_process import PEERS, prepare_models, time_map
from slow_server import serving

from chla_cloud.store.places import place_of
from chla_cloud.store.water_mask import WaterMask

archive, area = simulated_archive(shore=0.63)
ours, model = DATA / "ours-remote", prepare_models(archive)
time_map(archive, area, model, ours)  # compiles the kernels, and fills the page cache
water = WaterMask(place_of(ours / "water.zarr"))
print(f"{len(water.tiles)} of {len(water.grid.tiles())} tiles hold water")

with serving(archive) as (url, count):
    results = {}
    for name, ready in (("from nothing", False), ("mask ready", True)):
        results[name] = (
            time_map(archive, area, model, ours, mask_ready=ready, catalog=f"{url}/items.json"),
            count(),
        )
    for threads in (4, 8, 16):
        settings = {"ARCHIVE_URL": url, "DASK_NUM_WORKERS": str(threads)}
        results[f"odc-stac + ydf, {threads} threads"] = (
            time_process(PEERS, "odc", archive, ours, DATA / "theirs.zarr", **settings),
            count(),
        )
for name, (used, sent) in results.items():
    print(f"{name:28} {used.seconds:6.1f} s {used.peak_gb:5.2f} GB; sent {sent}")
peer, (best, best_sent) = min(list(results.items())[2:], key=lambda entry: entry[1][0].seconds)
for name, (used, sent) in list(results.items())[:2]:
    record(f"map, {name}", "command", "72 passes over HTTP, 50 ms", used.seconds, peer, best.seconds)
    check("  speed", best.seconds / used.seconds, at_least=3)
    check("  bytes", sent["bytes"] / best_sent["bytes"], at_most=0.7)
