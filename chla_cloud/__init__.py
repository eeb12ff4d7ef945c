"""Chlorophyll-a maps and trends for coastal and inland waters from Sentinel-2 and Landsat 8/9."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that `chla --help` does not wait for the scientific stack.
_HOMES = {
    "Flag": "job.flags",
    "InputError": "errors",
    "Job": "job.job",
    "Model": "models.model",
    "Response": "stats.response",
    "UnfinishedError": "errors",
    "analyse": "products.analysing",
    "anomalies": "stats.reductions",
    "class_areas": "stats.areas",
    "climatology": "stats.reductions",
    "compare": "models.studies.comparison",
    "explain": "models.studies.explanation",
    "export": "products.exporting",
    "fill_gaps": "stats.fill",
    "in_field_terms": "stats.trend",
    "load_model": "models.model_files",
    "map": "products.chain",
    "matchups": "products.calibration_commands",
    "open_cube": "store.cube_reader",
    "open_reflectance": "products.reflectance",
    "plot": "products.plotting",
    "predict": "models.prediction",
    "read_samples": "field.samples",
    "run": "products.chain",
    "search": "sources.listing",
    "seasons": "stats.reductions",
    "stack": "products.reflectance",
    "status": "products.status",
    "summary": "stats.reductions",
    "train": "models.training",
    "trend": "stats.trend",
    "validate": "products.validating",
    "write_demo": "demo.project",
    "write_report": "products.reporting",
    "zonal": "products.zone_days",
    "zone_trends": "stats.verdicts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
