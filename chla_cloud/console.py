"""Results in words."""

from typing import Any

import pandas as pd

from chla_cloud.imagery.grid import plan_grid
from chla_cloud.sources.listing import Listing


def describe_search(listing: Listing) -> tuple[dict[str, Any], str]:
    grid = plan_grid(listing.area, listing.scenes, listing.job.pixel_size)
    summary: dict[str, Any] = listing.summary() | {
        "grid": {"crs": grid.crs, "resolution": grid.pixel_size, "height": grid.height, "width": grid.width},
        "pixels": grid.height * grid.width * len(listing),
    }
    table = pd.DataFrame(summary["per_year"]).T
    lines = [
        f"{len(listing)} passes in {summary['items']} items, from {listing[0].day} to {listing[-1].day}.",
        table.to_string(),
        *(f"Left out, {reason}: {count}" for reason, count in summary["left_out"].items()),
        f"Grid: {grid.width} x {grid.height} pixels of {grid.pixel_size:g} m in {grid.crs}; "
        f"{summary['pixels'] / 1e6:,.1f} million over all passes, before land and cloud are skipped.",
    ]
    return summary, "\n".join(lines)


def describe_matchups(summary: dict[str, Any]) -> str:
    windows = ", ".join(f"{count} within {days}" for days, count in summary["by_window_days"].items())
    lines = [
        f"{summary['matchups']} matchups from {summary['samples']} samples.",
        *(f"  {count:6} {rule}" for rule, count in summary["removed"].items() if count),
        f"By days from a pass, there would be {windows}.",
        "By season: " + ", ".join(f"{name} {count}" for name, count in summary["by_season"].items()) + ".",
    ]
    for what in ("season", "zone"):
        if empty := [name for name, count in summary[f"by_{what}"].items() if not count]:
            more = f" and {len(empty) - 10} more" if len(empty) > 10 else ""
            lines.append(f"Untested, for lack of matchups: the {what} {', '.join(empty[:10])}{more}.")
    return "\n".join(lines)


TABLE_TITLES = {
    "statistics": "Measured Chl-a, mg/m3",
    "outliers": "Box-plot outliers",
    "features": "Features by correlation with Chl-a (the first ten)",
    "feature_steps": "Features added one by one (chosen on all the rows, 10 random folds: optimistic)",
    "grid_search": "Best of the grid search (likewise optimistic)",
    "patch_sizes": "CNNs by patch size (random 70/30)",
}


def describe_comparison(tables: dict[str, pd.DataFrame]) -> str:
    def shown(table: pd.DataFrame) -> str:
        return table.to_string(
            index=False, float_format=lambda value: f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
        )

    parts = [
        f"{title}\n{shown(tables[name][: 10 if name == 'features' else None])}"
        for name, title in TABLE_TITLES.items()
        if name in tables
    ]
    for split, table in tables["models"].groupby("split", sort=False):
        caution = ""
        if str(split).startswith("random"):
            caution = " (days leak between the parts: only for comparison with the papers)"
        parts.append(f"Models on {split}{caution}\n{shown(table.drop(columns='split').sort_values('mdsa'))}")
    return "\n\n".join(
        [*parts, "mae and rmse are in mg/m3; mape (MRE), mdsa (median symmetric accuracy) and bias in %."]
    )
