"""A job's `samples`: measurements to match with imagery, or a table that holds its reflectance already."""

from dataclasses import dataclass

import pandas as pd

from chla_cloud.field.account import Account
from chla_cloud.field.sample_files import SampleFiles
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
    files = SampleFiles(settings, quantity, sensor)
    if (table := files.ready_made()) is not None:
        return ReadyMadeTable(table, files.account)
    return FieldSamples(files.samples(), files.account)
