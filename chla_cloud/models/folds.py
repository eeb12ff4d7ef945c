"""Which rows are held out together."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError

FOLDS = 5


class Fold(NamedTuple):
    """Masks of the rows that a model is fitted to, and of those that it is then tested on."""

    seen: np.ndarray
    held: np.ndarray


def labels_of(rows: pd.DataFrame, column: str) -> np.ndarray | None:
    """A number for each of the column's values, or None if they are too few to hold some out."""
    if column in rows and rows[column].nunique() >= 3:
        return pd.factorize(rows[column], use_na_sentinel=False)[0]
    return None


def grouping_of(rows: pd.DataFrame) -> str:
    """What is held out together: rows of one day share an atmosphere, and of one station a place."""
    return next((name for name in ("group", "date", "station") if labels_of(rows, name) is not None), "row")


def groups_of(rows: pd.DataFrame) -> np.ndarray:
    labels = labels_of(rows, grouping_of(rows))
    return np.arange(len(rows)) if labels is None else labels


def make_folds(groups: np.ndarray, count: int = FOLDS, seed: int = 0) -> list[Fold]:
    """Whole groups in a random order, each to the fold that holds the fewest rows so far."""
    sizes = np.bincount(groups)
    held = np.zeros(min(count, int(np.count_nonzero(sizes))), int)
    fold_of = np.zeros_like(sizes)
    for group in np.random.default_rng(seed).permutation(np.flatnonzero(sizes)):
        fold_of[group] = held.argmin()
        held[fold_of[group]] += sizes[group]
    return [Fold(fold_of[groups] != fold, fold_of[groups] == fold) for fold in range(len(held))]


def single_split(folds: list[Fold], share: float) -> Fold:
    """One fold that holds out about that share of the others."""
    held = np.logical_or.reduce([fold.held for fold in folds[: max(round(share * len(folds)), 1)]])
    return Fold(~held, held)


def splitter_folds(splitter: Any, table: pd.DataFrame, rows: pd.DataFrame) -> list[Fold]:
    """A scikit-learn splitter's folds of the user's `table`, as masks of `rows`, its usable part."""
    if not hasattr(splitter, "split") or isinstance(splitter, str):
        raise InputError(f"`cv` is {splitter!r}. Give a scikit-learn splitter, such as GroupKFold(10).")
    groups, measured = np.zeros(len(table), int), np.zeros(len(table))
    groups[rows.position], measured[rows.position] = groups_of(rows), rows.chla
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = list(splitter.split(table, measured, groups))
    except ValueError as error:
        raise InputError(f"{type(splitter).__name__} cannot split this table: {error}") from None
    folds = [Fold(np.isin(rows.position, seen), np.isin(rows.position, held)) for seen, held in pairs]
    if any((fold.seen & fold.held).any() or fold.seen.sum() < 2 for fold in folds):
        raise InputError(
            "Each fold of `cv` must train on two rows or more, and test on others. Choose another splitter."
        )
    return [fold for fold in folds if fold.held.any()]
