"""Samples under a detection limit, as the values that they probably had."""

from typing import NamedTuple

import numpy as np

ROUNDS = 30
LEAST_SPREAD = 0.1  # of the logarithms, for a group in which nearly all are censored


class Filled(NamedTuple):
    logs: np.ndarray
    kept: np.ndarray  # by group, the share of a real change that the filled values show


def fill_censored(logs: np.ndarray, censored: np.ndarray, groups: np.ndarray) -> Filled:
    """Replace each limit by the mean below it of a normal distribution fitted to its group.

    Half the limit, the usual stand-in, is too low where values vary little, and steepens every change.
    `groups` are numbered from 0.
    """
    from scipy.special import log_ndtr  # mapping loads this module, and needs no SciPy

    sizes = np.maximum(np.bincount(groups), 1)
    filled, hidden = logs, np.zeros(len(logs))  # the variance that is left below each limit
    spread = np.ones(len(sizes))
    for _ in range(ROUNDS if censored.any() else 0):
        mean = (np.bincount(groups, filled) / sizes)[groups]
        spread = np.sqrt(np.bincount(groups, (filled - mean) ** 2 + hidden) / sizes).clip(LEAST_SPREAD)
        limit = (logs - mean) / spread[groups]
        depth = np.exp(-(limit**2) / 2 - log_ndtr(limit)) / np.sqrt(2 * np.pi)
        filled = np.where(censored, mean - spread[groups] * depth, logs)
        hidden = np.where(censored, spread[groups] ** 2 * (1 - limit * depth - depth**2), 0)
    return Filled(filled, 1 - np.bincount(groups, hidden) / sizes / spread**2)
