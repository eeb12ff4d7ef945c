"""The tables that the general models are trained on. Each row has bands, lon, lat and what was `measured`."""

from pathlib import Path

import numpy as np
import pandas as pd

from chla_cloud.job.sensors import LANDSAT, Sensor

US_CREDIT = "matchups of Akwemoh, Gyawali, Basnet and Zourarakis (Kentucky State University), CC BY 4.0"
GLORIA_CREDIT = "GLORIA (Lehmann et al. 2023, doi:10.1038/s41597-023-01973-y), CC BY 4.0"
NOMAD_CREDIT = "NOMAD (Werdell and Bailey 2005), with thanks to its contributors and NASA's SeaBASS"
MACIEL_CREDIT = "Landsat Collection 2 matchups of Maciel, Pahlevan and Barbosa (2023), CC BY"

MSI = {"x490": "blue", "x560": "green", "x660": "red", "x705": "rededge1", "x740": "rededge2"}
OLI = {"x440": "coastal", "x490": "blue", "x560": "green", "x660": "red", "x850": "nir08"}
MACIEL = {
    "CA_satellite": "coastal",
    "Blue_satellite": "blue",
    "Green_satellite": "green",
    "Red_satellite": "red",
    "NIR_satellite": "nir08",
}
# The usual glint, and the mean and spread of the haze in the blue. Sen2Cor leaves more of both than LaSRC.
ATMOSPHERES = {"sentinel-2": (0.008, 0.006, 0.008), "landsat": (0.004, 0.0, 0.005)}
# West, south, east and north of the waters that are kept for tests.
TEST_WATERS = {
    "Lake Erie": (-83.7, 41.2, -78.7, 43),
    "Lake Superior": (-92.3, 46.3, -84.3, 49.1),
    "Hong Kong": (113.7, 22, 114.6, 22.7),
    "Lake Titicaca": (-70.2, -16.7, -68.5, -15.1),
    "Paraná": (-59.2, -27.8, -58.5, -27.2),
}


def outside_test_waters(table: pd.DataFrame) -> pd.DataFrame:
    for west, south, east, north in TEST_WATERS.values():
        table = table[~(table.lon.between(west, east) & table.lat.between(south, north))]
    return table


def us_matchups(tables: Path, sensor: Sensor, column: str) -> pd.DataFrame:
    """Real Level-2 pixels, with the `place`, `station`, `platform` and the image's `date`."""
    if sensor is LANDSAT:
        table = pd.read_csv(tables / "us-reservoirs/paired.csv")
        own = table.filter(like="landsat_").rename(columns=lambda name: name.removeprefix("landsat_"))
        table = table[["place", "station", "lon", "lat", column]].join(own)
    else:
        table = pd.read_csv(tables / "us-reservoirs/sentinel2.csv")
    table = table.assign(measured=table[column], date=pd.to_datetime(table.image_date))
    kept = table.filter(["place", "station", "platform", "date", "lon", "lat", "measured", *sensor.bands])
    return kept[kept.measured > 0].reset_index(drop=True)


def _from_rrs(table: pd.DataFrame, bands: dict[str, str], column: str) -> pd.DataFrame:
    """Remote-sensing reflectance, in 1/sr, as surface reflectance."""
    spectra = (np.pi * table[list(bands)]).rename(columns=bands)
    return spectra.assign(lon=table.lon, lat=table.lat, measured=table[column]).dropna()


def gloria(tables: Path, sensor: Sensor, column: str) -> pd.DataFrame:
    name, bands = ("oli", OLI) if sensor is LANDSAT else ("sentinel2", MSI)
    table = pd.read_csv(
        tables / f"gloria-msi-oli/{name}_simulated_filtered.csv", sep=" ", index_col="GLORIA_ID"
    )
    samples = pd.read_csv(tables / "gloria-msi-oli/GLORIA_meta_and_lab.csv", index_col=0, low_memory=False)
    table = table.combine_first(samples[[column]]).assign(lon=table.Longitude, lat=table.Latitude)
    return _from_rrs(table, bands, column)


def maciel(tables: Path, column: str) -> pd.DataFrame:
    table = pd.read_csv(tables / "landsat-c2-global-matchups/Matchups.csv").rename(columns={"long": "lon"})
    return _from_rrs(table[table.sensor.str.startswith("OLI")], MACIEL, column)


def clear_sea(tables: Path) -> pd.DataFrame:
    sea = pd.read_csv(tables / "ocean-field-spectra/table.csv").query("source == 'NOMAD v2' and chla < 10")
    sea = sea.assign(measured=sea.chla, red=sea.red.fillna((0.1 * sea.green).where(sea.chla < 1)))
    return _with_infrared(sea[["coastal", "blue", "green", "red", "lon", "lat", "measured"]].dropna())


def clear_lakes(tables: Path, highest: float) -> pd.DataFrame:
    """GLORIA's table for Sentinel-2 has no clear water, but the one for Landsat has."""
    lakes = gloria(tables, LANDSAT, "Chla")
    return _with_infrared(lakes[lakes.measured < highest])


def _with_infrared(clear: pd.DataFrame) -> pd.DataFrame:
    """The bands beyond the red are simulated. Under 10 mg/m3 they follow from it by pure water's absorption."""
    edge = (0.6 + 0.025 * clear.measured) * clear.red
    return clear.assign(rededge1=edge, rededge2=0.27 * edge, nir08=0.12 * edge)


def as_seen_from_orbit(field: pd.DataFrame, sensor: Sensor, copies: int) -> pd.DataFrame:
    """Field spectra with simulated errors of atmospheric correction: haze, glint, shore light, gain and noise."""
    random = np.random.default_rng(0)
    table = pd.concat([field] * copies, ignore_index=True)
    rows = len(table)
    usual_glint, usual_haze, haze_spread = ATMOSPHERES[sensor.name]
    glint = np.minimum(random.exponential(usual_glint, rows), 0.03)
    haze, steepness = random.normal(usual_haze, haze_spread, rows), random.uniform(1, 4, rows)
    gain = random.lognormal(0, 0.12, rows)
    for band in (band for band in sensor.bands if band in table):
        # Bands are taken moments apart, so each sees other waves glint.
        surface = glint * random.lognormal(0, 0.07, rows)
        water = table[band] * gain * random.lognormal(0, 0.02, rows)
        path = haze * (490 / sensor.wavelength(band)) ** steepness
        table[band] = water + surface + path + random.normal(0, 0.0005, rows)
    if sensor is LANDSAT:
        table["nir08"] += random.exponential(0.004, rows)
        table["coastal"] += random.normal(0, 0.0015, rows)
    return table
