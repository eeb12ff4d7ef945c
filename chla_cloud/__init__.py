"""Chlorophyll-a maps and trends for coastal and inland waters from Sentinel-2 and Landsat 8/9."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `chla --help` does not wait for the scientific stack.
_HOMES = {
    "Flag": "flags",
    "InputError": "errors",
    "Job": "job",
    "Model": "models.model",
    "UnfinishedError": "errors",
    "analyse": "steps.analysing",
    "anomalies": "analysis.reductions",
    "class_areas": "analysis.areas",
    "climatology": "analysis.reductions",
    "compare": "models.comparison",
    "explain": "models.explanation",
    "export": "report.export",
    "fill_gaps": "analysis.fill",
    "load_model": "models.storage",
    "map": "steps.pipeline",
    "matchups": "steps.calibration_commands",
    "open_cube": "cube.reading",
    "open_reflectance": "steps.reflectance",
    "plot": "steps.plotting",
    "predict": "models.prediction",
    "read_samples": "field.samples",
    "run": "steps.pipeline",
    "search": "catalog.listing",
    "seasons": "analysis.reductions",
    "stack": "steps.reflectance",
    "status": "steps.status",
    "summary": "analysis.reductions",
    "train": "models.training",
    "trend": "analysis.trend",
    "write_demo": "demo.project",
    "write_report": "steps.reporting",
    "zonal": "analysis.zones",
    "zone_trends": "analysis.verdicts",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
