"""The Beibu Gulf study's trees in scikit-learn and ydf, for the peers. They use nothing of chla-cloud."""

import numpy as np

BANDS = ("coastal", "blue", "green", "red")


def features(bands):
    coastal, blue, green, red = (bands[band] for band in BANDS)
    return np.stack([red, green + red, green, coastal - red, blue + red, coastal + red, blue - red]).T


def fit_sklearn(table):
    from sklearn.ensemble import GradientBoostingRegressor

    values = features({band: table[band].to_numpy("float32") for band in BANDS})
    return GradientBoostingRegressor(n_estimators=100, max_depth=3, random_state=0).fit(values, table.chla)
