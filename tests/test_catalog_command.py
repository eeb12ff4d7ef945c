"""`chla catalog`, on real products and on simulated exports."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from support.lake import chla, paint, water

import chla_cloud as cc

NUMBERS = {"blue": "B2", "green": "B3", "red": "B4", "rededge1": "B5", "nir08": "B8A", "swir16": "B11"}
WAVELENGTHS = {"blue": 492, "green": 559, "red": 665, "rededge1": 704, "nir08": 864, "swir16": 1610}


def index(folder, tmp_path, *options):
    return chla("catalog", folder, "--output", tmp_path / "indexed.json", "--json", *options)


def stacked(catalog, tmp_path, like, **settings):
    item = json.loads(like.read_text())["features"][0]
    sensor = "landsat" if "l8_" in str(like) else "sentinel-2"
    job = cc.Job(
        area=item["bbox"], dates=2013, sensor=sensor, output=tmp_path / "out", catalog=catalog, **settings
    )
    return cc.stack(job).load()


@pytest.mark.parametrize(
    ("name", "packing", "options", "resolution"),
    [
        ("l8_c2l2_098084_20210503", None, [], 4000),
        ("l8_c2l2_001070_20190114", "tar", [], 4000),
        ("s2_ocean_T22HBD_20210122", None, [], 1098),
        ("s2_ocean_T22HBD_20210122", "zip", [], 1098),
        ("s2_reservoir_brazil_20181224", None, ["--offset", "0"], 60),
        ("s2_parana_8dates/sen2cor", None, ["--offset", "-1000"], 20),
        ("s2_parana_8dates/sen2cor", None, ["--offset", "auto"], 20),
    ],
)
def test_real_imagery_reads_as_through_its_own_items(real_data, tmp_path, name, packing, options, resolution):
    folder = real_data / "imagery" / name
    known = real_data / "imagery" / name.split("/")[0] / "items.json"
    if packing:
        shutil.make_archive(tmp_path / "my downloads/product", packing, folder.parent, folder.name)
        folder = tmp_path / "my downloads"
    assert index(folder, tmp_path, *options).exit_code == 0
    ours, theirs = (
        stacked(file, tmp_path, known, resolution=resolution) for file in (tmp_path / "indexed.json", known)
    )
    assert (ours.time.values == theirs.time.values).all()
    np.testing.assert_allclose(ours.values, theirs.sel(band=ours.band).values, atol=1e-6)
    assert ours.sizes["band"] == theirs.sizes["band"] and ours.count()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("s2_parana_8dates/sen2cor", [], "--offset -0.1 if"),
        ("s2_parana_8dates/sen2cor", ["--offset", "0"], "not near 0"),
        ("s2_reservoir_brazil_20181224", ["--offset", "-0.1"], "not near 0"),
        ("s2_parana_8dates", ["--offset", "-0.1"], "must not mix"),
        ("chl_occci_oahu_1998_2022", [], "no Level-2 scene"),
    ],
)
def test_it_asks_where_it_cannot_know(real_data, tmp_path, name, options, message):
    result = index(real_data / "imagery" / name, tmp_path, *options)
    assert (result.exit_code, message in result.stderr, (tmp_path / "indexed.json").exists()) == (
        2,
        True,
        False,
    )


def test_real_acolite_output_is_reflectance(real_data, tmp_path):
    result = index(real_data / "imagery/s2_parana_8dates/acolite", tmp_path)
    assert json.loads(result.stdout)["scaling"] == {"value x 1 +0": 1}


def write(lake, name, layers, descriptions=None):
    path = lake.folder / "exports" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    place = {"crs": lake.grid.crs, "transform": lake.grid.transform, "height": 60, "width": 80}
    driver = (
        {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
        if name.endswith("jp2")
        else {"driver": "GTiff"}
    )
    with rasterio.open(path, "w", count=len(layers), dtype=layers[0].dtype, **place | driver) as file:
        file.write(np.array(layers))
        file.descriptions = descriptions or [None] * len(layers)


@pytest.mark.parametrize("kind", ["earth engine", "unnamed", "acolite", "safe"])
def test_exports_map_like_the_products(lake, kind):
    scene = paint(water(lake.grid.shape), np.s_[:, :10], "plants")
    lake.add("2023-05-20", scene)
    stored = {band: np.rint(scene[band] * 1e4).astype("uint16") for band in NUMBERS}
    options = ["--offset", "0"]
    if kind == "earth engine":
        layers = [*stored.values(), scene["scl"].astype("uint16")]
        write(lake, "20230520T103021_20230520T104512_T31SES.tif", layers, [*NUMBERS.values(), "SCL"])
    elif kind == "unnamed":
        write(lake, "lake 2023.05.20.TIF", [stored["red"], *stored.values()])
        assert "--bands" in index(lake.folder / "exports", lake.folder).stderr
        options += ["--bands", "-, " + ",".join(NUMBERS.values())]
    elif kind == "acolite":
        for band, nm in WAVELENGTHS.items():
            write(
                lake,
                f"S2A_MSI_2023_05_20_10_30_21_T31SES_L2W_Rrs_{nm}.tif",
                [stored[band] / np.float32(1e4 * np.pi)],
            )
            write(
                lake,
                f"S2A_MSI_2023_05_20_10_30_21_T31SES_L2R_rhot_{nm}.tif",
                [stored[band] / np.float32(1e3)],
            )
        options = []
    else:
        for band, number in NUMBERS.items():
            write(
                lake,
                f"a.SAFE/GRANULE/x/IMG_DATA/R20m/T31SES_B{number[1:]:0>2}_20m.jp2",
                [stored[band] + 1000],
            )
        values = {
            "PRODUCT_URI": "S2A_MSIL2A_20230520T103021_N0509_R008_T31SES_20230520T140000.SAFE",
            "PRODUCT_START_TIME": "2023-05-20T10:30:21.024Z",
            "GENERATION_TIME": "2023-05-20T14:00:00Z",
            "PROCESSING_BASELINE": "05.09",
            "SPACECRAFT_NAME": "Sentinel-2A",
            "BOA_QUANTIFICATION_VALUE": 10000,
        }
        tags = [f"<{key}>{value}</{key}>" for key, value in values.items()]
        tags += [f'<BOA_ADD_OFFSET band_id="{band}">-1000</BOA_ADD_OFFSET>' for band in range(13)]
        (lake.folder / "exports/a.SAFE/MTD_MSIL2A.xml").write_text("".join(tags))
        options = []
    result = index(lake.folder / "exports", lake.folder, *options)
    assert result.exit_code == 0, result.stderr
    cube = lake.mapped(catalog="indexed.json" if options else "./exports", output="theirs")
    np.testing.assert_allclose(cube.chla, lake.mapped().chla, rtol=0.02)
    assert str(cube.time.values[0])[:10] == "2023-05-20"


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("lake.tif", ["B3", "B8A"], "no date"),
        ("lake_20230101_20230331.tif", ["B3", "B8A"], "two dates"),
        ("lake_20230101.tif", ["B3", "B5"], "--sensor"),
        ("S2A_MSIL1C_20230101T103021.tif", ["B3", "B8A"], "Level-1"),
    ],
)
def test_unclear_exports(lake, name, labels, message):
    write(lake, name, [np.full((60, 80), 200, "uint16")] * 2, labels)
    result = index(lake.folder / "exports", lake.folder, "--offset", "0")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_somebody_elses_file_is_not_overwritten(lake):
    write(lake, "20230101.tif", [np.full((60, 80), 200, "uint16")] * 2, ["B3", "B8A"])
    assert [index(lake.folder / "exports", lake.folder, "--offset", "0").exit_code for _ in range(2)] == [
        0,
        0,
    ]
    (lake.folder / "indexed.json").write_text("mine")
    assert index(lake.folder / "exports", lake.folder, "--offset", "0").exit_code == 2
    assert (lake.folder / "indexed.json").read_text() == "mine"
