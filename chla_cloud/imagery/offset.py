"""Letting the pixels decide whether a Sentinel-2 scene holds ESA's offset of 1000."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from chla_cloud.imagery.files import RasterFile
from chla_cloud.sources.scaling import S2_OFFSET
from chla_cloud.sources.scenes import Scene

SAMPLE_WIDTH = 340  # pixels; a 20 m tile has an overview of this size


def settle_offset(scene: Scene) -> Scene:
    """The scene with every offset known, and the evidence added to its `scaling`."""
    doubtful = {band: source for band, source in scene.sources.items() if source.offset is None}
    if not doubtful:
        return scene
    darkest = _darkest_value(scene)
    # With the offset, next to nothing lies under 800, and the darkest water or shade lies near 1000.
    # A scene with nothing dark is left as it is: if that is wrong, its water is rejected as bright.
    present = 800 <= darkest < 1500
    settled = {
        band: replace(source, offset=S2_OFFSET if present else 0.0) for band, source in doubtful.items()
    }
    verdict = f"the darkest pixels, {darkest:.0f}, show {'the' if present else 'no'} offset"
    return replace(scene, sources=scene.sources | settled, scaling=f"{scene.scaling}; {verdict}")


@lru_cache(maxsize=256)
def _darkest_value(scene: Scene) -> float:
    darkest = np.inf
    bands = [band for band in ("swir16", "blue") if band in scene.sources] or list(scene.sources)[:1]
    for source in (scene.sources[band] for band in bands):
        with RasterFile(source) as file:
            sample = file.sample(source.index, SAMPLE_WIDTH)
            sample = sample[(sample > 0) & (sample != source.nodata) & (sample != file.nodata)]
        if sample.size:
            darkest = min(darkest, float(np.percentile(sample, 0.1)))
    return darkest
