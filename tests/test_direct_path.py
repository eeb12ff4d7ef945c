"""The reader of plain COGs, with GDAL as the oracle for every pixel."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st

from chla_cloud.demo.archive import write_cog
from chla_cloud.errors import ReadError
from chla_cloud.imagery.blocks import PlainFile
from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.imagery.resample import read_values
from chla_cloud.imagery.tiff_header import read_header
from chla_cloud.sources.providers import OPEN_STORAGE
from chla_cloud.sources.scenes import Source

FINE = Grid("EPSG:32721", 300_000, 7_000_000, 10, 300, 420)
COARSE = replace(FINE, pixel_size=20, height=150, width=210)
FIFTEEN_BITS = {"nbits": 15, "predictor": "no"}
LAYOUTS = {
    "Planetary Computer": FIFTEEN_BITS,
    "untagged": FIFTEEN_BITS | {"nodata": None},
    "Earth Search": {},
    "no predictor": {"predictor": "no"},
    "BigTIFF": {"bigtiff": "yes"},
}


def noise(seed=0, highest=2**15):
    """With fill beyond a slanting edge, and in single pixels."""
    random = np.random.default_rng(seed)
    values = random.integers(1, highest, FINE.shape).astype("uint16")
    values[(np.add.outer(np.arange(300), np.arange(420)) > 600) | (random.random(FINE.shape) < 0.01)] = 0
    return values


def written(path, values, overviews="average", **options):
    write_cog(path, values, FINE, blocksize=128, overviews="auto", resampling=overviews, **options)
    return Source(str(path), 1, 1.0, 0.0, 0, OPEN_STORAGE)


def plain_file(content):
    header = read_header(lambda offset, size: content[offset : offset + size])
    return header and PlainFile(
        header, lambda ranges: [content[start : start + size] for start, size in ranges]
    )


def whole(file, step=1):
    image = np.empty([size // step for size in file.layout.shape], "uint16")
    for part, stored in file.read(1, ((0, image.shape[0]), (0, image.shape[1])), step):
        image[part] = stored
    return image


def on_grid(source, grid, window=None):
    window = window or Window(0, 0, *grid.shape)
    out = np.empty(window.shape, "float32")
    with RasterFile(source) as file:
        read_values(file, source, grid, window, out, classes=False)
        return np.nan_to_num(out), file.overviews


def gdal_mean(path, values):
    written(path, values)
    with rasterio.open(path, overview_level=0) as dataset:
        return dataset.read(1)


@pytest.mark.parametrize("layout", [*LAYOUTS, "bytes"])
def test_every_level_equals_gdals(tmp_path, layout):
    values = noise().astype("uint8") if layout == "bytes" else noise()
    written(tmp_path / "a.tif", values, **LAYOUTS.get(layout, {}))
    file = plain_file((tmp_path / "a.tif").read_bytes())
    assert file.overview_steps == [2, 4]
    for step, level in ((1, {}), (2, {"overview_level": 0}), (4, {"overview_level": 1})):
        with rasterio.open(tmp_path / "a.tif", **level) as dataset:
            np.testing.assert_array_equal(whole(file, step), dataset.read(1))
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert (file.layout, file.nodata) == ((FINE.crs, dataset.transform, dataset.shape), dataset.nodata)


def test_landsats_points_are_pixel_centres_and_a_header_may_come_last(tmp_path):
    profile = {"crs": FINE.crs, "transform": FINE.transform, "height": 300, "width": 420, "count": 1}
    with rasterio.open(
        tmp_path / "a.tif", "w", dtype="uint16", tiled=True, compress="deflate", **profile
    ) as file:
        file.write(noise(), 1)
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT="Point", NOTE="longer than the room that was left " * 9)
    content = (tmp_path / "a.tif").read_bytes()
    assert np.float64(FINE.west + 5).tobytes() in content[2**14 :]
    assert plain_file(content).layout.transform == FINE.transform
    np.testing.assert_array_equal(whole(plain_file(content)), noise())


@pytest.mark.parametrize(
    "options", [{"compress": "lzw"}, {"nbits": 14, "predictor": "no"}, {"sparse_ok": True}], ids=str
)
def test_other_files_are_left_to_gdal(tmp_path, options):
    values = noise(highest=2**14)
    values[:128, :128] = 0
    source = written(tmp_path / "a.tif", values, **options)
    assert plain_file((tmp_path / "a.tif").read_bytes()) is None
    np.testing.assert_array_equal(on_grid(source, FINE)[0], values)


@pytest.mark.parametrize("layout", [FIFTEEN_BITS, LAYOUTS["untagged"], {}, {"compress": "lzw"}], ids=str)
@pytest.mark.parametrize("method", ["average", "nearest", "cubic", "bilinear"])
def test_a_coarser_pixel_is_the_mean_whatever_the_overviews_hold(tmp_path, layout, method):
    values = noise(highest=3000)
    found, used = on_grid(written(tmp_path / "a.tif", values, method, **layout), COARSE)
    np.testing.assert_array_equal(found, gdal_mean(tmp_path / "oracle.tif", values))
    assert bool(used) == (method == "average" and "nodata" not in layout)


@pytest.fixture(scope="module")
def untagged(tmp_path_factory):
    return written(tmp_path_factory.mktemp("untagged") / "a.tif", noise(), **LAYOUTS["untagged"])


@given(
    size=st.sampled_from([5, 10, 20, 30]),
    shift=st.sampled_from([0, 10, -20]),
    corner=st.tuples(st.integers(-30, 160), st.integers(-30, 220)),
    shape=st.tuples(st.integers(1, 90), st.integers(1, 90)),
)
def test_any_window_equals_plain_numpy(untagged, size, shift, corner, shape):
    grid = replace(FINE, west=FINE.west + shift, north=FINE.north - shift, pixel_size=size)
    found, _ = on_grid(untagged, grid, Window(*corner, corner[0] + shape[0], corner[1] + shape[1]))
    span, padded = max(size // 10, 1), np.pad(noise(), 600).astype(float)
    rows, columns = (
        600 + (shift + np.arange(at, at + n) * size) // 10 for at, n in zip(corner, shape, strict=True)
    )
    covered = np.array([padded[np.ix_(rows + i, columns + j)] for i, j in np.ndindex(span, span)])
    np.testing.assert_array_equal(found, np.floor(covered.sum(0) / np.maximum((covered > 0).sum(0), 1) + 0.5))


def test_jpeg_2000_is_read_at_a_coarser_level_clear_of_its_fill(tmp_path):
    values = 1400 + noise(highest=20)
    values[np.add.outer(np.arange(300), np.arange(420)) > 600] = 0
    source = written(tmp_path / "a.tif", values, nodata=None)
    options = {"reversible": True, "quality": 100, "resolutions": 3, "blockxsize": 256, "blockysize": 256}
    rasterio.shutil.copy(source.href, tmp_path / "a.jp2", driver="JP2OpenJPEG", **options)
    source = replace(source, href=str(tmp_path / "a.jp2"))
    found, used = on_grid(source, COARSE)
    with rasterio.open(source.href, overview_level=0) as level:
        np.testing.assert_array_equal(found[found > 0], level.read(1)[found > 0])
    means = gdal_mean(tmp_path / "oracle.tif", values)
    assert 2 in used
    assert np.abs(found - means)[found > 0].max() < 20
    assert (found > 0).sum() > 0.98 * (means > 0).sum()
    np.testing.assert_array_equal(
        on_grid(source, COARSE, Window(120, 150, 140, 170))[0], found[120:140, 150:170]
    )


def damaged_copies(content, count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        copy = np.frombuffer(content, "uint8").copy()
        places = random.integers(0, random.choice([1200, len(content)]), random.integers(1, 5))
        copy[places] = random.choice([0, 1, 15, 16, 128, 255, random.integers(256)], len(places))
        yield copy[: random.integers(len(content)) if random.random() < 0.1 else None].tobytes()


@pytest.mark.parametrize("layout", ["Planetary Computer", "BigTIFF"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, layout):
    written(tmp_path / "a.tif", noise(highest=9), **LAYOUTS[layout])
    refused = 0
    for content in damaged_copies((tmp_path / "a.tif").read_bytes(), 400, 0):
        try:
            file = plain_file(content)
            for step in file.overview_steps if file else ():
                file.overview_sample(step)
            if (
                file
                and file.layout.shape == FINE.shape
                and file._levels[1].is_differenced == (layout == "BigTIFF")
            ):
                np.testing.assert_array_equal(whole(file), noise(highest=9))
        except OSError:
            refused += 1
    assert refused > 50


def test_a_file_that_is_cut_short_is_an_error(tmp_path):
    source = written(tmp_path / "a.tif", noise(), **FIFTEEN_BITS)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-999])
    with pytest.raises(ReadError, match="damaged or cut short"):
        on_grid(source, FINE)


def test_a_file_that_cannot_be_placed_is_an_error(tmp_path):
    write_cog(tmp_path / "a.tif", noise(), replace(FINE, crs='LOCAL_CS["site",UNIT["metre",1]]'))
    with pytest.raises(ReadError, match="cannot be placed"):
        on_grid(Source(str(tmp_path / "a.tif"), 1, 1.0, 0.0, 0, OPEN_STORAGE), FINE)
