"""`auto` beside the Beibu Gulf study's GBDT on four real tables: five grouped folds, the mean of five shuffles."""

import logging
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from harness import check
from real_tables import real_tables
from sklearn.model_selection import GroupKFold

import chla_cloud as cc
from chla_cloud.models.validation import metrics

SHUFFLES = int(sys.argv[1]) if len(sys.argv) > 1 else 5


def one_shuffle(task):
    name, shuffle = task
    sensor, table = real_tables()[name]
    row = {"table": name}
    for kind in ("gbdt-paper", "auto"):
        predicted, covered = np.empty(len(table)), np.empty(len(table))
        for seen, unseen in GroupKFold(5, shuffle=True, random_state=shuffle).split(
            table, groups=table.group
        ):
            model = cc.train(table.iloc[seen], sensor=sensor, kind=kind)
            predicted[unseen] = np.maximum(model.predict(table.iloc[unseen]), 0.01)
            covered[unseen] = (table.chla.iloc[unseen] / predicted[unseen]).between(*model.interval)
        row |= {
            kind: metrics(predicted, table.chla.to_numpy())["mdsa"],
            f"{kind} coverage": 100 * covered.mean(),
        }
    return row


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with ProcessPoolExecutor(2) as pool:
        rows = pool.map(
            one_shuffle, [(name, shuffle) for name in real_tables() for shuffle in range(SHUFFLES)]
        )
        results = pd.DataFrame(rows).groupby("table", sort=False).mean()
    results["ratio"] = results["auto"] / results["gbdt-paper"]
    print(results.round(2).to_string())
    check("auto against gbdt-paper, geometric mean", np.exp(np.log(results.ratio).mean()), at_most=0.54)
    check("  on the worst table", results.ratio.max(), at_most=0.75)
    check("least coverage of the 90% interval", results["auto coverage"].min(), at_least=85)
    check("most coverage", results["auto coverage"].max(), at_most=95)

    start = time.perf_counter()
    cc.train(real_tables()["GLORIA"][1].sample(1000, random_state=0))
    check("seconds for auto on 1,000 matchups", time.perf_counter() - start, at_most=60)
