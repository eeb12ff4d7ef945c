"""A true-colour picture of the grid, from the clearest scenes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Grid
from chla_cloud.imagery.offset import settle_offset
from chla_cloud.sources.scenes import Scene

BANDS = ("red", "green", "blue")
VIEWS = 3  # their median is free of most cloud
MAX_PIXELS_ACROSS = 1600
WHITE, GAMMA = 0.3, 2.0


class Preview(NamedTuple):
    rank: int  # among its tile's, from 0
    scene: Scene


def choose_previews(scenes: Sequence[Scene]) -> list[Preview]:
    """Each tile's clearest and fullest scenes; of equals, the latest."""
    by_tile = defaultdict(list)
    for scene in scenes:
        if scene.sources.keys() >= set(BANDS):
            by_tile[scene.tile].append(scene)
    for own in by_tile.values():
        fullest = max(scene.footprint.area for scene in own)
        own.sort(
            key=lambda scene: (
                scene.cloud_cover // 2 - 10 * round(scene.footprint.area / fullest, 1),
                -scene.time.timestamp(),
            )
        )
    return [Preview(*pair) for own in by_tile.values() for pair in enumerate(own[:VIEWS])]


def read_preview(grid: Grid, preview: Preview) -> np.ndarray:
    """(y, x, band) bytes for the eye; 0 where the scene has nothing."""
    shrink = min(MAX_PIXELS_ACROSS / max(grid.shape), 1)
    shape = max(round(grid.height * shrink), 1), max(round(grid.width * shrink), 1)
    layers = []
    for source in map(settle_offset(preview.scene).sources.get, BANDS):
        assert source and source.offset is not None
        with RasterFile(source) as file:
            stored = file.preview(source.index, grid.crs, grid.transform, grid.shape, shape)
        layers.append(np.where(stored == source.nodata, np.nan, stored * source.scale + source.offset))
    brightness = np.clip(np.stack(layers, axis=-1) / WHITE, 0, 1) ** (1 / GAMMA)
    return np.nan_to_num(1 + 254 * brightness).astype("uint8")


def compose(views: Sequence[tuple[Preview, np.ndarray]]) -> np.ndarray:
    by_rank = np.full((VIEWS, *views[0][1].shape), np.nan, "float32")
    for preview, image in sorted(views, key=lambda view: view[0].scene.id):
        np.copyto(by_rank[preview.rank], image, where=image.all(axis=-1, keepdims=True))
    ordered = np.sort(by_rank, axis=0)  # NaN last
    # Of two, the darker: cloud and glint are bright.
    return np.nan_to_num(np.where(np.isnan(ordered[-1]), ordered[0], ordered[1]), nan=235).astype("uint8")
