"""Both CNNs on the real Paraná and reservoir pixels, drawn to look for seams, rims and stripes.

These scenes have no Chl-a samples, so the nets learn from patches that the general model labelled.
The picture says nothing of their accuracy.
"""

import json
import sys

import numpy as np
import pandas as pd
from harness import DATA
from matplotlib.figure import Figure
from real_tables import TABLES

import chla_cloud as cc
from chla_cloud.models.tables import patch_column
from chla_cloud.report.colours import chla_scale

SCENES = {
    "Paraná, 10 m": ("s2_parana_8dates", 10, "2024-05-20", np.s_[:, :]),
    "Reservoir, 20 m": ("s2_reservoir_brazil_20181224", 20, "2018-12-24", np.s_[250:650, 640:1040]),
}
general = cc.load_model("general", sensor="sentinel-2")
figure = Figure(figsize=(13, 8), layout="constrained")
figure.suptitle("Real pixels, in chunks of 64; the CNNs learnt from 150 model-labelled patches")
for panels, (title, (name, size, day, part)) in zip(figure.subplots(2, 3), SCENES.items(), strict=True):
    catalog = TABLES.parent / "imagery" / name / "items.json"
    area = json.loads(catalog.read_text())["features"][0]["bbox"]
    job = cc.Job(
        area=area,
        dates=[day[:4], 2025],
        sensor="sentinel-2",
        output=DATA / name,
        catalog=catalog,
        resolution=size,
    )
    scene = cc.open_reflectance(job, bands=general.bands).sel(time=day).isel(y=part[0], x=part[1]).load()
    spectra = np.pad(
        scene[list(general.bands)].to_array().values, ((0, 0), (3, 3), (3, 3)), constant_values=np.nan
    )
    places = np.random.default_rng(0).permutation(np.argwhere(scene.green.notnull().values))[:150]
    patches = np.array([spectra[:, y : y + 7, x : x + 7] for y, x in places])
    table = pd.DataFrame(np.nanmedian(patches[..., 2:5, 2:5], axis=(2, 3)), columns=general.bands)
    table = table.assign(chla=general.predict(table), patch=patch_column(patches, general.bands))
    models = {
        "general": general,
        "cnn": cc.train(table, kind="cnn"),
        "cnn-paper": cc.train(table, kind="cnn-paper", epochs=30),
    }
    maps = {kind: cc.predict(scene.chunk(64), model).chla.load() for kind, model in models.items()}
    colours, norm = chla_scale(maps["general"].values)
    for axes, (kind, values) in zip(panels, maps.items(), strict=True):
        image = axes.imshow(values, cmap=colours, norm=norm, interpolation="nearest")
        axes.set(title=f"{title}: {kind}", xticks=[], yticks=[], facecolor="#bbbbbb")
    figure.colorbar(image, ax=panels, label="mg/m³", format="{x:g}").ax.yaxis.set_minor_formatter("{x:g}")
figure.savefig(sys.argv[1], dpi=90)
