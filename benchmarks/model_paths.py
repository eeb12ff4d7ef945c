"""Predicting, training and SHAP with each kind of model, beside the model's own library. Simulated spectra."""

import warnings
from datetime import date

import numpy as np
import shap
import xarray as xr
from harness import best_time, once, record
from model_peers import LIBRARIES, PlainModel
from sklearn.model_selection import GroupKFold, cross_val_predict

import chla_cloud as cc
from chla_cloud.demo.coast import Coast, simulated_samples
from chla_cloud.models.fitting import one_blas_thread
from chla_cloud.models.recipes import METHODS

BANDS = ("blue", "green", "red", "rededge1", "rededge2", "nir08")
warnings.simplefilter("ignore")


def compare_kind(kind, table, scene):
    model = cc.train(table, kind=kind)
    features = model.estimator.features
    plain = PlainModel(kind, features, METHODS[kind].learner, table)

    def train_plainly():
        with one_blas_thread():
            cross_val_predict(
                plain.regressor, plain.inputs(table), np.log(table.chla), groups=table.group, cv=GroupKFold(5)
            )
            plain.fit(table)

    own = "xgboost" if kind == "xgboost" else "scikit-learn"
    record(
        f"train {kind}",
        "Python",
        f"{len(table):,} rows",
        once(lambda: cc.train(table, kind=kind)),
        own,
        once(train_plainly),
    )
    plain.fastest()

    def predict_plainly(*layers):
        return (
            plain(dict(zip(BANDS, map(np.ravel, layers), strict=True)))
            .astype("float32")
            .reshape(layers[0].shape)
        )

    large = 256 if kind == "svr" else 1024
    for interface, image in (
        ("NumPy", scene.isel(y=slice(64), x=slice(64))),
        ("Dask", scene.isel(y=slice(large)).chunk(y=large // 4)),
    ):
        layers = [image[band] for band in BANDS]
        record(
            f"predict {kind}",
            interface,
            f"{layers[0].size:,} pixels",
            best_time(lambda: cc.predict(image, model).chla.values, 2),
            LIBRARIES[kind],
            best_time(
                lambda: (
                    xr.apply_ufunc(predict_plainly, *layers, dask="parallelized", output_dtypes=["f"]).values
                ),
                2,
            ),
        )
    if kind == "gbdt":
        rows = table[list(BANDS)][:500].to_numpy("float32")
        explainer = shap.explainers.Exact(lambda given: predict_plainly(*given.T), rows[:64])
        explainer(rows[:2], silent=True)
        peer = once(lambda: explainer(rows, silent=True))
        record(
            "SHAP",
            "Python",
            "500 rows",
            best_time(lambda: cc.explain(model, table[:500])),
            "shap + ydf",
            peer,
        )


table = simulated_samples(BANDS, 3000, seed=8).astype("float32").assign(group=lambda rows: rows.index % 60)
layers = Coast(1024, 1024, seed=9, shore=-1).scene(date(2020, 3, 1), BANDS, cloud_share=0)
scene = xr.Dataset({band: (("y", "x"), layers[band].astype("float32")) for band in BANDS})
for kind in LIBRARIES:
    compare_kind(kind, table, scene)

ndci = cc.load_model("ndci", sensor="sentinel-2")
record(
    "predict ndci",
    "NumPy",
    f"{scene.red.size:,} pixels",
    best_time(lambda: cc.predict(scene, ndci)),
    "xarray, with no flags",
    best_time(
        lambda: (
            14.039
            + 86.115 * (index := (scene.rededge1 - scene.red) / (scene.rededge1 + scene.red))
            + 194.325 * index**2
        )
    ),
)
