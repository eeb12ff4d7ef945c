"""SHAP values by band, for a model of any kind."""

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.cnn.convolutional import Convolutional
from chla_cloud.models.model import Model
from chla_cloud.models.tables import table_patches, table_spectra

LARGE_NETWORK = 100_000  # weights; such a network gets fewer rounds


def explain(model: Model, table: pd.DataFrame, *, rounds: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Each band's share, in mg/m3, of each row's departure from the mean prediction for the table.

    These are interventional Shapley (SHAP) values, with the table as the background. Use them to see
    whether a model goes by the bands that chlorophyll changes, or leans on the short-wave infrared,
    where water is black and only glint and haze show.

    Parameters
    ----------
    model : Model
        Of any kind.
    table : DataFrame
        Reflectance, as `cc.train` takes it. A few hundred rows are plenty.
    rounds : int, optional
        Each round turns another row into this one, band by band in a random order and then in the
        reverse order. More rounds give steadier values. The default is 64, or 8 for a large CNN.
    seed : int
        Of those random orders.

    Returns
    -------
    DataFrame
        A column for each band. A row's sum plus ``attrs["mean_prediction"]`` is its prediction,
        before any allowance for the platform.
    """
    window = model.estimator.window
    spectra = table_spectra(table, model.estimator.bands, SENSORS[model.sensor])
    inputs = table_patches(table, model.estimator.bands, window) if window > 1 else spectra
    predicted = model.estimator.predict(inputs)
    known = np.isfinite(spectra).all(axis=0) & np.isfinite(predicted)
    if known.sum() < 2:
        raise InputError("The model has a value for fewer than two rows of the table. Give it more.")
    inputs, predicted = inputs[..., known], predicted[known]

    random = np.random.default_rng(seed)
    bands, rows = len(inputs), inputs.shape[-1]
    shares = np.zeros((bands, rows))
    is_large = isinstance(model.estimator, Convolutional) and model.estimator.weight_count > LARGE_NETWORK
    rounds = rounds or (8 if is_large else 64)
    partners = random.permutation(rows)
    for turn in range(rounds):
        others, order = np.roll(partners, turn), random.permutation(bands)
        background = _like(inputs[..., others], inputs)
        for steps in (order, order[::-1]):
            mixed = background.copy()
            before = model.estimator.predict(mixed)
            for band in steps:
                mixed[band] = inputs[band]
                after = model.estimator.predict(mixed)
                after = np.where(np.isfinite(after), after, before)
                shares[band] += after - before
                before = after
    shares /= 2 * rounds
    # A row met only some of the others; the small rest is shared out, so that its values add up.
    shares += (predicted - predicted.mean() - shares.sum(axis=0)) * _proportions(np.abs(shares).mean(axis=1))[
        :, None
    ]
    result = pd.DataFrame(shares.T, table.index[known], model.estimator.bands)
    result.attrs["mean_prediction"] = float(predicted.mean())
    return result


def _like(background: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Patches take the mask of the row that is explained: all bands of a pixel are clear, or none."""
    if inputs.ndim == 2:
        return background
    filled = np.where(np.isnan(background), np.nanmean(background, axis=(1, 2), keepdims=True), background)
    return np.where(np.isnan(inputs), np.nan, filled)


def _proportions(sizes: np.ndarray) -> np.ndarray:
    return sizes / (sizes.sum() or 1)
