"""What a search yields: scenes (STAC items, resolved) and passes (the scenes of one day)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime

import shapely

from chla_cloud.cluster import Demand
from chla_cloud.display import html_summary
from chla_cloud.sources.providers import Storage


@dataclass(frozen=True, slots=True)
class Source:
    """One band of one file. Reflectance is `stored value * scale + offset`."""

    href: str = field(repr=False)  # may carry a token
    index: int  # from 1
    scale: float
    offset: float | None  # None where the item can't be believed, and the pixels decide
    nodata: float
    storage: Storage

    @property
    def is_remote(self) -> bool:
        return "://" in self.href


@dataclass(frozen=True, slots=True)
class Scene:
    id: str
    collection: str
    time: datetime  # UTC
    platform: str
    baseline: str  # Sentinel-2's processing baseline, or Landsat's collection and tier
    tile: str
    strip: str  # tells apart the pieces of a tile that was split between datastrips
    processed: str  # sorts by the time of processing
    cloud_cover: float
    footprint: shapely.Geometry = field(repr=False)
    extent: float  # of the footprint, to a tenth of a square degree: it tells a tile's swaths apart
    crs: str | None
    corner: tuple[float, float] | None  # of its pixels, in that CRS
    sources: dict[str, Source] = field(repr=False)
    scaling: str  # the reason for the scale and offset
    simulated: bool = False
    # Older products of the same view, the best first. One is read if this one's files are missing.
    twins: tuple["Scene", ...] = field(default=(), repr=False, compare=False)
    land_is_blank: bool = False  # whether the processor left land without data

    def __hash__(self) -> int:
        return hash((self.id, self.time))

    def _repr_html_(self) -> str:
        facts = {
            "time": f"{self.time:%Y-%m-%d %H:%M} UTC",
            "platform": self.platform,
            "baseline": self.baseline,
        }
        facts |= {
            "cloud": f"{self.cloud_cover:.0f}%",
            "bands": ", ".join(self.sources),
            "scaling": self.scaling,
        }
        return html_summary(self.id, facts)


@dataclass(frozen=True, slots=True)
class Pass:
    """All the scenes of one local solar day: one time step of the cube."""

    day: date
    scenes: tuple[Scene, ...]

    @property
    def time(self) -> datetime:
        return min(scene.time for scene in self.scenes)

    @property
    def item_ids(self) -> list[str]:
        return sorted(scene.id for scene in self.scenes)

    @property
    def platform(self) -> str:
        return ",".join(sorted({scene.platform for scene in self.scenes}))

    @property
    def baseline(self) -> str:
        return ",".join(sorted({scene.baseline for scene in self.scenes}))

    @property
    def cloud_cover(self) -> float:
        return sum(scene.cloud_cover for scene in self.scenes) / len(self.scenes)

    def _repr_html_(self) -> str:
        facts = {scene.id: f"{scene.platform}, {scene.cloud_cover:.0f}% cloud" for scene in self.scenes}
        return html_summary(f"The pass of {self.day}", facts)

    def over(self, outline: shapely.Geometry) -> "Pass":
        """This pass, less the scenes that miss a shape in longitude and latitude."""
        return Pass(self.day, tuple(scene for scene in self.scenes if scene.footprint.intersects(outline)))


def demand(passes: Iterable[Pass]) -> Demand:
    """What reading these passes asks of the servers."""
    sources = [next(iter(scene.sources.values())) for one_pass in passes for scene in one_pass.scenes]
    limits = [source.storage.connections for source in sources if source.storage.connections]
    return Demand(any(source.is_remote for source in sources), min(limits, default=None))
