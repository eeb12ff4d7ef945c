"""Samples beside the reflectance of their place and time, and an account of those that have none."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.cluster import Workers
from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.field.pairing import (
    SHOWN_WINDOWS,
    candidate_pairs,
    nearest_pairs,
    nightly,
    overpasses,
    place_samples,
)
from chla_cloud.field.patches import PATCH, Patches, PatchSource, fetch_patches
from chla_cloud.job.flags import FLOATING_ALGAE, NOT_WATER, has_value
from chla_cloud.job.sample_settings import MatchupSettings
from chla_cloud.job.zones import Zones
from chla_cloud.models.tables import patch_column
from chla_cloud.sources.listing import Listing
from chla_cloud.store.output import Output

COLUMNS = ["station", "time", "lon", "lat", "chla", "censored", "date", "days_apart", "hours_apart"]
# In the order in which they are applied. A sample counts under the last rule that any of its passes reached.
RULES = (
    "outside the area",
    "outside the dates",
    "no pass in the time window",
    "on land or too near the shore",
    "too few clear pixels",
    "pixels too unlike each other",
    "another sample was nearer the pass",
)
OUTSIDE, UNDATED, NO_PASS, ASHORE, CLOUDED, PATCHY, PASSED = range(len(RULES))


def match_samples(
    samples: pd.DataFrame,
    listing: Listing,
    source: PatchSource,
    zones: Zones,
    output: Output,
    workers: Workers,
) -> pd.DataFrame:
    """A row for each matchup. `attrs["summary"]` accounts for all the other samples."""
    job, settings = listing.job, listing.job.matchup
    samples = place_samples(nightly(samples) if settings.reading == "night" else samples, source.masking.grid)
    if not samples.inside.any():
        centre = listing.area.centroid
        raise InputError(
            f"None of the samples lies in the area: they are near longitude {samples.lon.median():.2f}, latitude "
            f"{samples.lat.median():.2f}, and it is near {centre.x:.2f}, {centre.y:.2f}. Check that longitude and "
            "latitude are not swapped, and have their signs."
        )
    passes = overpasses(listing)
    pairs = candidate_pairs(samples[samples.inside], passes, settings)
    visits = pairs.groupby(["pass_index", "row", "column"])
    pairs["visit"] = visits.ngroup()
    places = [(int(index), int(row), int(column)) for index, row, column in visits.size().index]
    patches, failures = fetch_patches(output, source, passes, places, workers)
    if needed := sorted(failures.keys() & set(pairs.pass_index[pairs.in_window])):
        raise UnfinishedError(
            f"{len(needed)} of the passes that match samples failed, and a model trained without them would differ. "
            f"{passes[needed[0]].day}: {failures[needed[0]]}. Run again, or add the date to `scenes.exclude`."
        )

    spectra, verdicts = judge_boxes(patches, source.bands, settings)
    pairs["verdict"] = verdicts[pairs.visit]
    passed = pairs[pairs.verdict == PASSED]
    matched, replicates = nearest_pairs(passed[passed.in_window])
    table = matched[COLUMNS].assign(**dict(zip(source.bands, spectra[matched.visit].T, strict=True)))
    table["platform"] = [passes[index].platform for index in matched.pass_index]
    table["item_ids"] = [",".join(passes[index].item_ids) for index in matched.pass_index]
    table["patch"] = patch_column(patches.spectra[matched.visit], source.bands)

    dated = samples.day.between(pd.Timestamp(job.first_day), pd.Timestamp(job.last_day))
    reached = pd.Series(np.select([~samples.inside, ~dated], [OUTSIDE, UNDATED], NO_PASS), samples.index)
    reached.update(pairs[pairs.in_window].groupby("sample").verdict.max())
    removed = np.bincount(reached, minlength=len(RULES))
    removed[PASSED] -= len(table) + replicates
    summary: dict[str, Any] = {
        "samples": len(samples),
        "matchups": len(table),
        "removed": dict(zip(RULES, removed.tolist(), strict=True)) | {"merged with a replicate": replicates},
        "by_window_days": {
            days: len(nearest_pairs(passed[passed.days_apart.abs() <= days])[0]) for days in SHOWN_WINDOWS
        },
        "by_season": {
            name: int(table.date.dt.month.isin(months).sum()) for name, months in job.seasons.items()
        },
        "by_zone": dict.fromkeys(zones, 0)
        | zones.samples_in(table[["lon", "lat"]]).zone.value_counts().to_dict(),
    }
    table.attrs = {"summary": summary, "resolution": source.masking.grid.pixel_size}
    return table


def judge_boxes(
    patches: Patches, bands: tuple[str, ...], settings: MatchupSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Each patch's median spectrum in the box round the station, and the rule that stops it, if any."""
    box = slice((PATCH - settings.box) // 2, (PATCH + settings.box) // 2)
    flags = patches.flags[:, box, box].reshape(-1, settings.box**2)
    # Scum is mapped by its own rule, so it is not trained on.
    valid = has_value(flags) & (flags & FLOATING_ALGAE == 0)
    pixels = np.where(
        valid[:, None], patches.spectra[..., box, box].reshape(-1, len(bands), settings.box**2), np.nan
    )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        visible = pixels[:, [bands.index(band) for band in ("blue", "green", "red")]]
        variation = np.median(np.nanstd(visible, axis=2) / np.abs(np.nanmean(visible, axis=2)), axis=1)
        medians = np.nanmedian(pixels, axis=2)
    least = settings.least_valid
    failed = [
        (flags != NOT_WATER).sum(axis=1) < least,
        valid.sum(axis=1) < least,
        ~(variation <= settings.max_cv),
    ]
    return medians, np.select(failed, [ASHORE, CLOUDED, PATCHY], PASSED)
