"""Which mask took the water, when a pass or a whole job is left with almost none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

import numpy as np

from chla_cloud.imagery.water.surface import Surface
from chla_cloud.jit import kernel
from chla_cloud.job.flags import NO_VALUE, Flag
from chla_cloud.sources.scenes import Pass
from chla_cloud.store.cube import DayRecord, list_days

VALID = "valid"
MASKS = [str(flag.name) for flag in Flag if flag & NO_VALUE]
MASK_COUNT = len(MASKS)
NEARLY_NOTHING = 0.05  # of the water
CLEAR_SCENE = 20  # % cloud
CAUSES = {
    "no_data": "the water lies outside the swath, or a band holds only fill there",
    "not_water": "the water was never seen clear, and looks like land; check the area and the order of the bands",
    "cloud": "cloud or haze, or water so muddy that the quality band takes it for cloud",
    "shadow": "a very dark lake near cloud, which the quality band takes for shadow",
    "snow_ice": "ice or snow on the water",
    "saturated": "sun glint or snow that saturates the sensor",
    "bright": "sun glint or haze above `mask.max_swir`, or a wrong scale or offset of the imagery",
    "dry": "a dry bed or floating plants, or bands in the wrong order",
    "bad_reflectance": "a wrong scale or offset of the imagery, or a failed atmospheric correction",
}


@kernel
def count_pixels(flags: np.ndarray, surface: np.ndarray, halo: int) -> np.ndarray:
    """Of the mapped pixels within the halo: those that each mask took first, and last those with a value."""
    counts, width = np.zeros(MASK_COUNT + 1, np.int64), flags.shape[1] - 2 * halo
    firsts = np.empty(width, np.uint16)
    for row in range(halo, flags.shape[0] - halo):
        marks, kinds, present = flags[row, halo:], surface[row, halo:], np.uint16(0)
        for i in range(width):
            reasons = np.uint16(np.uint16(marks[i] & NO_VALUE) | np.uint16(1 << MASK_COUNT))
            first = np.uint16(reasons & -reasons) if kinds[i] >= Surface.unknown.value else np.uint16(0)
            firsts[i], present = first, np.uint16(present | first)
        for bit in range(MASK_COUNT + 1):
            count, mask = np.int32(0), np.uint16(1 << bit)
            for i in range(width if present & mask else 0):
                count = np.int32(count + (firsts[i] == mask))
            counts[bit] += count
    return counts


def name_counts(counts: np.ndarray) -> Counter[str]:
    return Counter({name: int(count) for name, count in zip([*MASKS, VALID], counts, strict=True) if count})


def is_empty(records: Iterable[DayRecord]) -> bool:
    return all(
        record.inventory.pixels is not None and not record.inventory.pixels.get(VALID) for record in records
    )


def job_loss(records: Iterable[DayRecord]) -> str | None:
    """A sentence, if all the days together keep nearly nothing."""
    counted = [record.inventory.pixels for record in records]
    if None in counted or not counted:
        return None
    total = sum((Counter(own) for own in counted), Counter[str]())
    if not (mask := _chief_mask(total)):
        return None
    return (
        f"Over all passes, {total[VALID] / max(total.total(), 1):.1%} of the water has a value. The `{mask}` mask "
        f"took most of the rest. The likely cause is {CAUSES[mask]}."
    )


def pass_losses(records: Mapping[date, DayRecord], passes: Iterable[Pass]) -> list[str]:
    """A sentence for each mask that took nearly all of some passes. Cloud on a cloudy scene is no news."""
    days = defaultdict(list)
    for one_pass in passes:
        mask = _chief_mask(Counter(records[one_pass.day].inventory.pixels))
        if mask and (mask not in ("cloud", "shadow") or one_pass.cloud_cover < CLEAR_SCENE):
            days[mask].append(one_pass.day)
    return [
        f"The `{mask}` mask took nearly all the water on {list_days(own)}. The likely cause is {CAUSES[mask]}."
        for mask, own in days.items()
    ]


def _chief_mask(pixels: Counter[str]) -> str | None:
    """None if enough is left. Water that no scene covers is not lost, unless that is all of it."""
    seen = pixels.total() - pixels["no_data"]
    if not seen:
        return "no_data"
    if pixels[VALID] >= NEARLY_NOTHING * seen:
        return None
    return max((mask for mask in MASKS if mask != "no_data"), key=lambda mask: pixels[mask])
