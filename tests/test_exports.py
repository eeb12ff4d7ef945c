"""Simulated exports of one lake, in the layouts that programs and people give them."""

import gzip
import json
import os
import tarfile
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from support.lake import Lake

import chla_cloud as cc
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2
from chla_cloud.sources.disk import names
from chla_cloud.sources.disk.index import index_folder, write_index
from chla_cloud.sources.disk.index_summary import describe_index
from chla_cloud.sources.disk.options import ExportOptions
from chla_cloud.sources.name_dates import dates_in, is_day_first

LABELS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12"]
WAVELENGTHS = [443, 492, 560, 665, 704, 740, 783, 833, 865, 1614, 2202]
WATER = np.array([18, 20, 36, 16, 20, 8, 8, 6, 5, 2, 1]) / 1e3
PLANTS = np.array([28, 35, 65, 40, 100, 250, 300, 320, 330, 170, 80]) / 1e3
IS_LAND = np.broadcast_to(np.arange(80) < 20, (60, 80))
SCENE = np.where(IS_LAND, PLANTS[:, None, None], WATER[:, None, None])
STORED = np.rint(SCENE * 1e4).astype("uint16")
SCL = np.where(IS_LAND, 4, np.where(np.arange(60)[:, None] < 20, 10, 6)).astype(
    "uint16"
)  # cirrus in the north
OPEN_WATER, UNDER_NO_CIRRUS = 60 * 57, 35 * 57
INDEX = (0.020 - 0.016) / (0.020 + 0.016)
NDCI = 14.039 + 86.115 * INDEX + 194.325 * INDEX**2


class Folder(Lake):
    def write(self, name, layers, labels=None, mask=None, **profile):
        layers = np.array(layers, ndmin=3)
        path = self.folder / "exports" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        profile |= {"crs": self.grid.crs, "transform": self.grid.transform, "height": 60, "width": 80}
        with rasterio.open(path, "w", "GTiff", count=len(layers), dtype=layers.dtype, **profile) as file:
            file.write(layers)
            file.descriptions = labels or [None] * len(layers)
            if mask is not None:
                file.write_mask(mask)

    def index(self, **options):
        return index_folder(self.folder / "exports", ExportOptions(**options))

    def valued(self, **options):
        """How many pixels are mapped, all of them rightly."""
        write_index(self.index(**options), self.folder / "indexed.json")
        chla = self.mapped(catalog="indexed.json", model="ndci").chla.values
        np.testing.assert_allclose(chla[np.isfinite(chla)], NDCI, rtol=0.005)
        return np.isfinite(chla).sum()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def green_rules(index):
    layers = [band for item in index.items for asset in item["assets"].values() for band in asset["bands"]]
    return [(band["raster:scale"], band["raster:offset"]) for band in layers if band["name"] == "green"]


def test_copernicus_browsers_16_bits_with_their_mask_band(folder):
    inside = np.broadcast_to(np.arange(60)[:, None] < 50, (60, 80))
    prefix = "2021-06-03-00_00_2021-06-03-23_59_Sentinel-2_L2A_"
    for label, values in zip(LABELS, SCENE, strict=True):
        folder.write(
            f"{prefix}{label}_(Raw).tiff", np.rint(np.array([values, inside]) * 65535).astype("uint16")
        )
    for picture in ("True_color", "Scene_classification_map"):
        folder.write(f"{prefix}{picture}.tiff", STORED[:3])
    assert folder.valued() == 50 * 57
    assert "quality layer" in describe_index(folder.index(), folder.folder)[1]


@pytest.mark.parametrize(
    ("stored", "options", "hint"),
    [
        (SCENE * 65535, {}, "--scale 0.000015259 --offset 0"),
        (SCENE * 65535, {"offset": 0}, "--scale 0.000015259 --offset 0"),
        (SCENE * 65535, {"offset": "auto"}, "--scale 0.000015259 --offset 0"),
        (STORED, {"scale": 1 / 65535, "offset": 0}, "--scale 0.0001 --offset 0"),
        (STORED, {"offset": -0.1}, "--scale 0.0001 --offset 0"),
        (SCENE + 0.1, {}, "--scale 1 --offset -0.1"),
        (SCENE / np.pi, {"scale": 1}, "--scale 3.1416"),
        (SCENE, {"scale": np.pi}, "--scale 1 --offset 0"),
    ],
)
def test_a_scale_that_the_pixels_contradict(folder, stored, options, hint):
    folder.write("S2_20210603.tif", stored.astype("float32"), LABELS)
    with pytest.raises(cc.InputError, match=f"fit {hint}"):
        folder.index(**options)


SOIL = np.array([60, 80, 120, 170, 190, 210, 220, 230, 240, 330, 280]) / 1e3
IN_A_DESERT = np.rint(np.where(IS_LAND, SOIL[:, None, None], WATER[:, None, None]) * 1e4).astype("uint16")


@pytest.mark.parametrize("scale", [1e-5, 1 / 65535, 2.75e-5])
def test_too_small_a_scale_without_plants(folder, scale):
    folder.write("S2_20210603.tif", IN_A_DESERT, LABELS)
    with pytest.raises(cc.InputError, match=r"its land would.*--scale 0\.0001"):
        folder.index(scale=scale, offset=0)
    assert folder.index(scale=1e-4, offset=0).items


def test_each_file_has_its_own_offset(folder):
    folder.write("S2_20210603.tif", STORED, LABELS)
    folder.write("S2_20220603.tif", STORED + 1000, LABELS)
    folder.write("S2_20220613.tif", STORED // 8 + 3000, LABELS)  # overcast
    with pytest.raises(cc.InputError, match=r"S2_20220603.*--offset auto"):
        folder.index(offset=0)
    assert green_rules(folder.index(offset="auto")) == [(1e-4, 0), (1e-4, -0.1), (1e-4, 0)]


def test_a_products_name_gives_its_offset(folder):
    folder.write("S2A_MSIL2A_20210603T102021_N0300_R065_T31SES.tif", STORED, LABELS)
    folder.write("S2A_MSIL2A_20220603T102021_N0400_R065_T31SES.tif", STORED + 1000, LABELS)
    assert green_rules(folder.index()) == [(1e-4, 0), (1e-4, -0.1)]


WRONG_ORDERS = [
    [0, 9, 10, 1, 2, 3, 4, 5, 6, 7, 8],  # sorted as text
    [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8],  # B8A last
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0],  # shifted by one
    [0, 1, 2, 3, 7, 4, 5, 6, 8, 9, 10],  # the 10 m bands first
    [0, 1, 2, 4, 3, 5, 6, 7, 8, 9, 10],
    [10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0],
]


@pytest.mark.parametrize("order", WRONG_ORDERS)
def test_an_order_that_the_pixels_rule_out(folder, order):
    folder.write("S2_20210603.tif", STORED[order])
    with pytest.raises(cc.InputError, match="cannot be in the order"):
        folder.index(offset=0, bands=tuple(LABELS))
    assert folder.index(offset=0, bands=tuple(LABELS[band] for band in order)).items


@pytest.mark.parametrize("order", [*WRONG_ORDERS, [0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10]])
def test_the_same_on_real_pixels(real_data, order):
    true = {"offset": -0.1, "bands": tuple(LABELS)}
    wrong = true | {"bands": tuple(LABELS[band] for band in np.argsort(order))}
    with pytest.raises(cc.InputError, match="cannot be in the order"):
        index_folder(real_data / "imagery/s2_parana_8dates/sen2cor", ExportOptions(**wrong))


@pytest.mark.parametrize("layout", ["beside", "scaled", "scaled with an offset", "hls", "fmask", "qa60"])
def test_quality_layers_are_found(folder, layout):
    options, expected = {"offset": 0}, UNDER_NO_CIRRUS
    if layout == "beside":
        folder.write("BOA/S2A2A_20200604_108_lake_BOA_10.tif", STORED, LABELS)
        folder.write("SCL/S2A2A_20200604_108_lake_SCL_10.tif", SCL.astype("uint8"))
        folder.write("TOA/S2A1C_20200604_108_lake_TOA_10.tif", np.tile(STORED, (2, 1, 1)))
    elif layout.startswith("scaled"):
        shift = 0 if layout == "scaled" else 1000
        folder.write("20200604.tif", (np.float32([*STORED + shift, SCL]) - shift) / 1e4, [*LABELS, "SCL"])
    elif layout == "hls":
        options, fmask = {}, np.select([SCL == 4, SCL == 6], [64, 96], 66).astype("uint8")
        fmask[:20] = 65
        for label, values in zip([*LABELS, "Fmask"], [*STORED.astype("int16"), fmask], strict=True):
            folder.write(f"HLS.S30.T31SES.2021154T102021.v2.0.{label}.tif", values)
    elif layout == "fmask":
        folder.write("20200604/stack.tif", STORED + (SCL == 10) * np.uint16(400), LABELS)
        folder.write("20200604/masks/Fmask4.tif", np.select([SCL == 4, SCL == 6], [0, 1], 4).astype("uint8"))
    else:
        folder.write("20200604.tif", [*STORED, np.uint16(2048) * (SCL == 10)], [*LABELS, "QA60"])
        expected = 40 * 57
    assert folder.valued(**options) == expected


def test_no_quality_layer_is_dropped_in_silence(folder, caplog):
    folder.write("20200604.tif", [*STORED, SCL], [*LABELS, "MSK_CLDPRB"])
    folder.write("20200604_cloudmask.tif", SCL)
    folder.write("20200605_SCL.tif", SCL)
    assert sorted(path.name for path in folder.index(offset=0).skipped) == [
        *("20200604_cloudmask.tif", "20200605_SCL.tif", "MSK_CLDPRB")
    ]
    assert "not used: 3" in caplog.text
    folder.write("20200604_SCL.tif", SCL * np.float32(0.37))
    with pytest.raises(cc.InputError, match=r"SCL layer .* not its codes"):
        folder.index(offset=0)


@pytest.mark.parametrize("inside", [True, False])
def test_gdals_mask_band(folder, inside):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside):
        folder.write(
            "20200604.tif", STORED, LABELS, mask=np.broadcast_to(np.arange(60)[:, None] < 50, (60, 80))
        )
    assert folder.valued(offset=0) == 50 * 57


def test_the_red_edge_stands_in_for_near_infrared(folder):
    folder.write("S2_20200604.tif", STORED[[1, 2, 3, 4, 9]], ["B2", "B3", "B4", "B5", "B11"])
    assert folder.valued(offset=0) == OPEN_WATER


def test_acolites_netcdf_with_its_land_blank(folder):
    axes = {"y": folder.grid.y(np.arange(60)), "x": folder.grid.x(np.arange(80))}
    rrs = np.where(IS_LAND, np.nan, SCENE / np.pi).astype("float32")
    layers = {f"Rrs_{nm}": (("y", "x"), values) for nm, values in zip(WAVELENGTHS, rrs, strict=True)}
    layers["Rrs_559"] = ("y", "x"), rrs[0] * np.nan  # the other satellite's
    dataset = xr.Dataset(layers, axes, {"sensor": "S2A_MSI", "isodate": "2021-06-03T10:26:41.5+00:00"})
    (scene := folder.folder / "exports/S2A_MSIL1C_20210603").mkdir(parents=True)
    dataset.rio.write_crs(folder.grid.crs).rio.write_coordinate_system().to_netcdf(scene / "lake_L2W.nc")
    assert folder.index().items[0]["properties"]["datetime"] == "2021-06-03T10:26:41Z"
    assert folder.valued() == OPEN_WATER


def test_an_old_safe_of_two_tiles_beside_its_level_1(folder):
    product = "S2A_USER_PRD_MSIL2A_PDMC_20160702T015653_R065_V20160701T102057_20160701T102057"
    for tile in ("T31SES", "T31SET"):
        made = f"TL_SGS__20160702T001530_A005353_{tile}"
        images = f"{product}.SAFE/GRANULE/{made}/IMG_DATA"
        for label, size in (("B03", 10), ("B03", 20), ("B11", 20)):
            folder.write(f"{images}/R{size}m/S2A_USER_MSI_L2A_{made}_{label}_{size}m.tif", STORED[2])
        folder.write(f"{images}/S2A_USER_SCL_L2A_{made}_20m.tif", SCL)
    values = {"PRODUCT_START_TIME": "2016-07-01T10:20:57.026Z", "PROCESSING_BASELINE": "02.04"}
    values |= {"SPACECRAFT_NAME": "Sentinel-2A", "L2A_BOA_QUANTIFICATION_VALUE": 10000}
    metadata = folder.folder / f"exports/{product}.SAFE/{product.replace('PRD_MSI', 'MTD_SAF')}.xml"
    metadata.write_text("".join(f"<{key}>{value}</{key}>" for key, value in values.items()))
    folder.write("L1C/T31SES_20160701T102057.tif", np.tile(STORED, (2, 1, 1)))
    index = folder.index()
    assert [item["id"][-6:] for item in index.items] == ["T31SES", "T31SET"]
    assert {item["properties"]["datetime"] for item in index.items} == {"2016-07-01T10:20:57Z"}
    assert index.items[0]["assets"].keys() == {"green", "green_20m", "swir16", "scl"}
    assert list(index.skipped.values()) == ["Level-1 is not surface reflectance"]

    metadata.write_text(metadata.read_text().replace("10000", "ten"))
    with pytest.raises(cc.InputError, match="damaged"):
        folder.index()
    metadata.write_bytes(b" " * 2**24)
    with pytest.raises(cc.InputError, match="over the limit"):
        folder.index()


FORMS = [
    "%Y%m%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%Y%m%dT102021",
    "%Y%jT102021",
    "doy%Y%j",
    "%Y_%j",
    "%d%b%Y",
    "%d %B %Y",
]
FORMS += ["%b_%d_%Y", "%d-%m-%Y", "%d.%m.%Y", "%d%m%Y", "%m-%d-%Y", "LC8195025%Y%jLGN00", "%Y%m%d102021"]


@given(
    st.integers(0, 5000), st.sampled_from(["{}", "S2A_{}_T32UNB_B02_10m", "Lake 2 {} v2.0", "195025_{}_108"])
)
def test_a_date_is_read_in_every_form(days, frame):
    day = date(2013, 1, 1) + timedelta(days)
    for form in FORMS:
        assert [found.day for found in dates_in(frame.format(f"{day:{form}}"), form[1] == "d")] == [day], form


def test_the_folder_settles_which_is_the_day():
    assert [is_day_first(["03-06-2021", other]) for other in ("23-07-2021", "07-23-2021", "")] == [
        True,
        False,
        None,
    ]
    with pytest.raises(cc.InputError, match="--day-first"):
        names.pass_date(["03-06-2021"], None)


PIECES = [
    *"_-. T/019²٣",
    "2021",
    "0603",
    "13",
    "366",
    "Jun",
    "B8A",
    "rhos_",
    "Rrs_559",
    "S2A",
    "LC08",
    "L1C",
    "_V",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
def test_any_name_is_read_or_refused(name):
    parts = name.split("/")
    for sensor in (SENTINEL_2, LANDSAT):
        assert names.platform_of(name, sensor).startswith(sensor.name)
        names.band_of(names.label_in(name) or name, sensor)
    names.scene_name(parts), names.unmappable(parts), names.sensor_of(name, parts)
    try:
        found = names.pass_date(parts, is_day_first(parts))
    except cc.InputError:
        return
    assert found is None or str(found.day.year) in name


def test_archives_past_the_limits(folder):
    (top := folder.folder / "exports").mkdir()
    member = tarfile.TarInfo("a_MTL.txt")
    member.size = 2**32
    (top / "a.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(cc.InputError, match="past the limits"):
        folder.index()
    member.type = tarfile.GNUTYPE_LONGNAME
    (top / "a.tar.gz").write_bytes(gzip.compress(member.tobuf() + bytes(2**16)))
    with pytest.raises(cc.InputError, match="past the limits"):
        folder.index()
    (top / "a.tar.gz").unlink()
    with zipfile.ZipFile(top / "b.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("MTD_MSIL2A.xml", bytes(2**24))
    with pytest.raises(cc.InputError, match="over the limit"):
        folder.index()


def test_links_that_loop_and_imagery_on_another_drive(folder, monkeypatch):
    folder.write("S2_20210603.tif", STORED, LABELS)
    (folder.folder / "exports/again").symlink_to(folder.folder / "exports")
    index = folder.index(offset=0)

    def other_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", other_drive)
    write_index(index, folder.folder / "indexed.json")
    (item,) = json.loads((folder.folder / "indexed.json").read_text())["features"]
    assert item["assets"]["stack1"]["href"] == str(folder.folder / "exports/S2_20210603.tif")


def test_only_our_own_index_is_replaced(folder):
    folder.write("S2_20210603.tif", STORED, LABELS)
    index, path = folder.index(offset=0), folder.folder / "items.json"
    ours = {"type": "FeatureCollection", "title": "Imagery on disk, indexed by chla catalog", "features": []}
    for theirs in ("", json.dumps(ours, indent=1), f"My notes on {ours['title']}"):
        path.write_text(theirs)
        with pytest.raises(cc.InputError, match="not made by"):
            write_index(index, path)
        assert path.read_text() == theirs
    path.write_text(json.dumps(ours))
    write_index(index, path)
    assert len(json.loads(path.read_text())["features"]) == 1
