"""The general models on real water that they have not seen, and `auto` built on them.

python benchmarks/model_general.py [held-out] [elsewhere] [change]
"""

import hashlib
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import check
from real_tables import TABLES, hong_kong, lake_erie

import chla_cloud as cc
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.validation import metrics

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "scripts"))
LONG_RECORDS = (278, 145, 206, 201, 205, 321)


def general_without(places, sensor="sentinel-2"):
    """The shipped recipe, trained and tested without those `place`s of us-reservoirs. It is kept on disk."""
    import train_general

    recipe = [*sorted(ROOT.glob("scripts/*.py")), ROOT / f"chla_cloud/models/general/{sensor}.safetensors"]
    key = hashlib.sha256(b"".join(map(Path.read_bytes, recipe)) + str(sorted(map(int, places))).encode())
    path = Path(tempfile.gettempdir()) / "chla-general" / f"{key.hexdigest()[:16]}.safetensors"
    if not path.exists():
        plan = train_general.without_places(train_general.chla_plan(TABLES, SENSORS[sensor]), places)
        train_general.general_model(plan, fold_count=3)[0].save(path)
    return cc.load_model(path)


def judge(name, model, predicted, measured, at_most=None):
    error = metrics(np.asarray(predicted), np.asarray(measured))["mdsa"]
    covered = 100 * pd.Series(measured / predicted).between(*model.interval).mean()
    if at_most is None:
        print(f"{name}: off by {error:.0f}%, and the interval covers {covered:.0f}%")
    else:
        check(f"{name}, {len(measured)} rows, off by %", error, at_most=at_most)
        check("  covered by the 90% interval, %", covered, at_least=85)


def held_out():
    import train_general

    for sensor, at_most in (("sentinel-2", 56), ("landsat", 85)):
        model, table = train_general.general_model(train_general.chla_plan(TABLES, SENSORS[sensor]))
        judge(f"{sensor} on US places held out", model, table.predicted, table.measured, at_most)


def elsewhere():
    titicaca = pd.read_csv(TABLES / "titicaca/table.csv").query("chla > 0")
    titicaca["coastal"] = titicaca.coastal.fillna(0.8 * titicaca.blue)
    superior = pd.read_csv(TABLES / "superior-labelled-pixels/table.csv")
    superior = superior[superior["class"].str.contains("Sediment")]
    for sensor, at_most in (("sentinel-2", 90), ("landsat", 150)):
        model = cc.load_model("general", sensor=sensor)
        lake, sediment = (table[table.sensor.str.startswith(sensor)] for table in (titicaca, superior))
        judge(f"{sensor} on Titicaca", model, model.predict(lake), lake.chla, at_most)
        mapped = cc.predict(sediment[list(model.bands)].to_xarray(), model).chla
        print(
            f"  Lake Superior's sediment: {mapped.notnull().mean():.0%} has a value, "
            f"{(mapped > 10).mean():.0%} is over 10 mg/m3"
        )
    model = cc.load_model("general", sensor="sentinel-2")
    judge("Lake Erie", model, model.predict(lake_erie()), lake_erie().chla, 60)
    judge("Hong Kong", model, model.predict(hong_kong()), hong_kong().chla)


def change():
    matchups, rows = pd.read_csv(TABLES / "us-reservoirs/sentinel2.csv"), {}
    for place in LONG_RECORDS:
        table = matchups[matchups.place == place]
        rows[place] = {}
        for name, start in (("alone", None), ("auto", general_without([place]))):
            model = cc.train(table, start_from=start)
            figures = {"r": model.response.correlation, "response": model.response.slope}
            figures |= {"off by": model.validation.mdsa, "guess": model.validation.baseline_mdsa}
            rows[place] |= {f"{name} {figure}": value for figure, value in figures.items()}
    results = pd.DataFrame(rows).T
    print(pd.concat([results, results.mean().to_frame("mean").T]).round(2).to_string())
    check("auto's mean correlation with change", results["auto r"].mean(), at_least=0.33)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {"held-out": held_out, "elsewhere": elsewhere, "change": change}
    for part in sys.argv[1:] or parts:
        parts[part]()
