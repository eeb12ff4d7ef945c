"""Tree prediction on one core, features included, beside ydf and scikit-learn. Simulated spectra."""

import numpy as np
import xarray as xr
import ydf
from harness import best_time, check
from paper_trees import BANDS, features, fit_sklearn

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples

PIXELS = 2048 * 2048

training = simulated_samples(BANDS)
model, regressor = cc.train(training, kind="gbdt-paper"), fit_sklearn(training)
forest = ydf.from_sklearn(regressor)
table = simulated_samples(BANDS, PIXELS, seed=1).astype("float32")
spectra = {band: table[band].to_numpy() for band in BANDS}
image = xr.Dataset({band: (("y", "x"), values.reshape(2048, -1)) for band, values in spectra.items()})

contenders = {
    "model.predict": lambda: model.predict(table),
    "cc.predict": lambda: cc.predict(image, model),
    "ydf": lambda: forest.predict({"features": features(spectra)}, num_threads=1),
    "scikit-learn": lambda: regressor.predict(features(spectra)),
}
np.testing.assert_allclose(contenders["model.predict"](), contenders["scikit-learn"](), rtol=1e-5, atol=1e-5)
rates = {name: PIXELS / best_time(function) / 1e6 for name, function in contenders.items()}
for name, rate in rates.items():
    print(f"{name:14} {rate:5.1f} million pixels/s")
check("cc.predict against ydf", rates["cc.predict"] / rates["ydf"], at_least=4)
