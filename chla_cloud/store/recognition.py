"""Knowing our own results by their content, where no manifest lists them."""

import json
import re

from chla_cloud.store.places import ZARR_ROOT, Place

CUBE_TITLE = "Daily chlorophyll-a"
# How each file begins. The dots are separators, which a spreadsheet may have changed.
BEGINNINGS = {
    "zones.csv": rb"zone.time.mean.",
    "zone_trends.csv": rb"zone.verdict.indicative.",
    "trend_classes.csv": rb"trend_class.area_km2.share.",
    "masks.csv": rb"time.no_data.cloud.shadow.",
    "matchups.csv": rb"station.time.lon.lat.chla.censored.date.days_apart.",
    "validation.csv": rb"station.time.lon.lat.date.measured.",
    "report.html": rb'<meta name="(chla-inputs"|generator" content="chla-cloud)',
    "run.json": rb'"format_version": \d+,\s+"finished"',
    "backdrop.jpg": rb"Grid\(crs=",
    "patches.safetensors": rb'\{"keys":\{"dtype":"U64"',
    "model.safetensors": rb'"chla_cloud"',
    "compare/models.csv": rb"split.model.",
    "explain/shap.csv": rb"green.",
}
FIGURES = "mean|trend|classes|bloom|count|seasons|passes|masks|predicted|spectra|shap"
TABLES = "statistics|features|models|outliers|feature_steps|grid_search|patch_sizes"
# Each folder's files, and the result that was written with them.
FOLDERS = {
    "maps": (r"(mean|trend)\.png", "trend.zarr"),
    "figures": (rf"({FIGURES})\.png", "report.html"),
    "compare": (rf"({TABLES})\.csv|(predicted|spectra)\.png", "compare/models.csv"),
    "explain": (r"shap\.(csv|png)", "explain/shap.csv"),
    "trained_models": (r".+-[0-9a-f]{8}\.safetensors", "model.safetensors"),
}


def is_zarr(name: str) -> bool:
    return name.endswith(".zarr")


def store_is_ours(store: Place) -> bool | None:
    """None if the store's description is missing or damaged."""
    try:
        attributes = json.loads((store / ZARR_ROOT).read() or b"").get("attributes", {})
    except ValueError:
        return None
    # What a user derives from the cube with xarray keeps the cube's attributes.
    is_derived = attributes.get("title") == CUBE_TITLE and store.name != "chla.zarr"
    return str(attributes.get("source")).startswith("chla-cloud") and not is_derived


def recognised_files(folder: Place, name: str) -> set[str]:
    """The paths, at or below a top-level name, of the files that we wrote."""
    if name == "export":
        return _exported_files(folder)
    if name in FOLDERS:
        pattern, companion = FOLDERS[name]
        if not _is_ours(folder, companion):
            return set()
        return {f"{name}/{file}" for file in (folder / name).sizes() if re.fullmatch(pattern, file)}
    return {name} if _is_ours(folder, name) else set()


def _is_ours(folder: Place, path: str) -> bool:
    if is_zarr(path):
        return bool(store_is_ours(folder / path))
    if path == "zones.gpkg":
        return b"detectable_percent_per_year" in ((folder / path).read() or b"")
    beginning = ((folder / path).read() or b"")[:1000]
    return path in BEGINNINGS and bool(re.search(BEGINNINGS[path], beginning))


def _exported_files(folder: Place) -> set[str]:
    try:
        items = json.loads((folder / "export/items.json").read() or b"")["features"]
        if not {"summary", "seasons", "trend"} <= {item["id"] for item in items}:
            return set()
        assets = [asset["href"] for item in items for asset in item["assets"].values()]
    except (ValueError, KeyError, TypeError):
        return set()
    return {f"export/{file}" for file in ("items.json", *assets)}
