"""Each kind of model in its own library, as a user would apply it. Nothing here uses chla-cloud."""

import numpy as np

LIBRARIES = {"gbdt": "ydf", "rf": "ydf", "xgboost": "xgboost", "svr": "scikit-learn", "mlp": "scikit-learn"}


class PlainModel:
    """A regressor on the same features as ours."""

    def __init__(self, kind, features, learner, table):
        self.kind, self.features = kind, [*map(tuple, features)]
        values = self.values(table)
        self.regressor = learner.make(learner.settings, values, np.log(table.chla), 0)
        self.scaling = (values.mean(axis=0), values.std(axis=0)) if kind in ("svr", "mlp") else None

    def values(self, bands):
        columns = []
        for operation, names in self.features:
            a, b, c = (bands[name] for name in (names * 3)[:3])
            if operation == "line_height":
                columns.append(
                    (b - a - np.float32(0.5) * (c - a)) / (abs(b - a) + abs(c - a) + abs(c - b) + 1e-6)
                )
            else:
                columns.append(a if operation == "band" else (a - b) / (abs(a) + abs(b) + 1e-6))
        return np.array(columns, "float32").T

    def inputs(self, bands):
        return (
            (self.values(bands) - self.scaling[0]) / self.scaling[1] if self.scaling else self.values(bands)
        )

    def fit(self, table):
        self.regressor.fit(self.inputs(table), np.log(table.chla))
        return self

    def fastest(self):
        if LIBRARIES[self.kind] == "ydf":
            import ydf

            self.regressor = ydf.from_sklearn(self.regressor)
        return self

    def __call__(self, bands):
        if LIBRARIES[self.kind] == "ydf":
            return np.exp(self.regressor.predict({"features": self.inputs(bands)}, num_threads=1))
        return np.exp(self.regressor.predict(self.inputs(bands)))


def oc3(bands):
    ratio = np.log10(np.maximum(bands["coastal"], bands["blue"]) / bands["green"])
    return 10 ** np.polyval(np.float32([-1.4876, 0.5525, 1.5990, -2.6684, 0.3308]), ratio)
