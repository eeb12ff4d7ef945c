"""The codes of an exported quality layer, which an export often scales along with the bands."""

import numpy as np

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.stac_items import Layer

HIGHEST_CODES = {"scl": 11, "fmask": 255}
ALWAYS_CODED = ("scl", "qa_pixel")  # in these, zero is no data
# The scale and offset that an export may have applied.
APPLIED = ((1.0, 0.0), (2.75e-5, -0.2), (1e-4, 0.0), (1e-4, -0.1), (1 / 65535, 0.0))
WHOLE_SHARE = 0.8  # resampling blends the codes along the edges of classes


def decode_quality(band: str, layer: Layer, values: np.ndarray) -> tuple[str, Layer] | None:
    """The layer's band, and the layer with the scale and offset that give its codes back. None if it is empty."""
    if band == "data_mask":
        return band, layer._replace(scale=None, offset=None)
    values = values[np.isfinite(values)]
    coded = values[(values != 0) & (values != -9999) & (values != 65535)]
    if not coded.size:
        return (band, layer._replace(scale=None, offset=None)) if band not in ALWAYS_CODED else None
    for scale, offset in APPLIED:
        codes = (coded - offset) / scale
        whole = np.rint(codes)
        fits = (np.abs(codes - whole) < 0.02) & (whole >= 1) & (whole <= HIGHEST_CODES.get(band, 65535))
        if (fits | (coded == 255)).mean() >= WHOLE_SHARE:
            if band == "fmask" and whole[whole < 255].max(initial=0) <= 4:
                band = "fmask_classes"
            if scale == 1:
                return band, layer._replace(scale=None, offset=None)
            return band, layer._replace(scale=1 / scale, offset=-offset / scale)
    raise InputError(
        f"The {layer.label} layer of {layer.path} holds values from {coded.min():g} to {coded.max():g}, which are not "
        "its codes. Export it again unscaled, with nearest-neighbour resampling; or leave it out."
    )
