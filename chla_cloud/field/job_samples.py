"""A job's `samples`: measurements to match with imagery, or a table that holds its reflectance already."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from chla_cloud.field.account import Account
from chla_cloud.field.ready_made import read_ready_made
from chla_cloud.field.samples import read_samples
from chla_cloud.job.quantities import CHLA, Quantity
from chla_cloud.job.sample_settings import SampleSettings
from chla_cloud.job.sensors import Sensor


@dataclass(frozen=True, eq=False)
class FieldSamples:
    """`table` is that of `read_samples`."""

    table: pd.DataFrame
    account: Account


@dataclass(frozen=True, eq=False)
class ReadyMadeTable:
    """`table` is as `train` takes it, with `station`, `group`, `date` and `platform` where the file has them."""

    table: pd.DataFrame
    account: Account


def read_job_samples(
    settings: SampleSettings, sensor: Sensor, quantity: Quantity = CHLA
) -> FieldSamples | ReadyMadeTable:
    """Read the files, and log the account of them. A file with the sensor's bands is a ready-made table."""
    if len(settings.path) == 1 and not settings.columns:
        ready = read_ready_made(settings.path[0], sensor, settings.dayfirst)
        if ready is not None:
            return ReadyMadeTable(ready, Account())
    table = read_samples(**settings.model_dump())
    return FieldSamples(table, Account(left_out=Counter(table.attrs["left_out"])))
