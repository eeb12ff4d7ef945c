"""The scale and offset of an item's stored values, decided from the item's own fields."""

from typing import Any, NamedTuple

from chla_cloud.job.sensors import LANDSAT, Sensor

S2_SCALE = 1e-4
S2_OFFSET = -0.1  # ESA adds 1000 to the stored values from baseline 04.00 on
FIRST_OFFSET_BASELINE = "04.00"
UNOFFICIAL_BASELINE = "99.99"  # of products made outside ESA's own chain, at any date


class Scaling(NamedTuple):
    scale: float
    offset: float | None  # None: the pixels decide
    reason: str


def decide_scaling(
    sensor: Sensor, properties: dict[str, Any], baseline: str, scale: float | None, offset: float | None
) -> Scaling:
    """`scale` and `offset` are what the item declares for the band, if anything."""
    if sensor is LANDSAT:
        if scale is None or (offset is None and scale == 2.75e-5):
            return Scaling(2.75e-5, -0.2, "Landsat Collection 2")
        return Scaling(scale, offset or 0.0, "declared by the item")
    if scale not in (None, S2_SCALE):
        return Scaling(scale, offset or 0.0, "declared by the item")

    has_offset = baseline >= FIRST_OFFSET_BASELINE if baseline not in ("", UNOFFICIAL_BASELINE) else None
    removed = next((value for key, value in properties.items() if key.endswith(":boa_offset_applied")), None)
    if removed:
        return Scaling(S2_SCALE, 0.0, "the provider removed the offset")
    if removed is not None and has_offset is not False:
        return Scaling(S2_SCALE, None, "the provider's offset flag is unreliable")
    if offset and has_offset is False:
        return Scaling(S2_SCALE, None, f"the declared offset contradicts baseline {baseline}")
    if offset is not None:
        return Scaling(S2_SCALE, offset, "declared by the item")
    if has_offset is None:
        return Scaling(S2_SCALE, None, "the item gives no offset and no official baseline")
    return Scaling(S2_SCALE, S2_OFFSET if has_offset else 0.0, f"baseline {baseline}")
