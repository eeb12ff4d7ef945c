"""The four real tables of reflectance and Chl-a, each with the groups that are held out together."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

TABLES = Path(os.environ.get("CHLA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")) / "tables"


def bands_of(table):
    return table.filter(regex=r"^B\d+A?$")


def hong_kong():
    """Each sample's nearest image within 3 days."""
    table = pd.read_csv(TABLES / "hk-s2-matchups/df_data.csv")
    table["days"] = table.Date_compare.str.split().str[0].astype(int)
    table = table[table.days <= 3].sort_values("days", kind="stable").drop_duplicates(["Station", "Dates"])
    return bands_of(table).assign(chla=table["Chlorophyll-a ug_L"], group=table.Image_date)


def lake_erie():
    table = pd.read_csv(TABLES / "erie-s2-l2a/Lake_erie_final.csv")
    return bands_of(table).assign(chla=table.Chla, group=table.Date)


def landsat():
    table = pd.read_csv(TABLES / "landsat-c2-global-matchups/Matchups.csv")
    table = table[table.sensor.str.startswith("OLI") & (table.chla > 0)]
    names = {"CA": "coastal", "Blue": "blue", "Green": "green", "Red": "red", "NIR": "nir08"}
    spectra = pd.DataFrame({band: np.pi * table[f"{name}_satellite"] for name, band in names.items()})
    return spectra.assign(chla=table.chla, group=np.floor(table.lat) * 1000 + np.floor(table.long))


def gloria():
    table = pd.read_csv(TABLES / "gloria-msi-oli/sentinel2_simulated_filtered.csv", sep=" ")
    sources = pd.read_csv(TABLES / "gloria-msi-oli/GLORIA_meta_and_lab.csv", low_memory=False, index_col=0)
    spectra = np.pi * table.filter(regex=r"^x\d+$").set_axis([*(f"B{n}" for n in range(1, 9)), "B8A"], axis=1)
    return spectra.assign(chla=table.Chla, group=table.GLORIA_ID.map(sources.Dataset_ID))


def real_tables():
    """By name: the sensor and the table."""
    return {
        "Hong Kong": ("sentinel-2", hong_kong()),
        "Lake Erie": ("sentinel-2", lake_erie()),
        "Landsat 8/9": ("landsat", landsat()),
        "GLORIA": ("sentinel-2", gloria()),
    }
