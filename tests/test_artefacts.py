"""What Level-2 products get wrong over water, on simulated lakes and on Lake Superior's labelled pixels."""

import numpy as np
import pandas as pd
import pytest
from support.lake import Lake, paint

import chla_cloud as cc
from chla_cloud import Flag
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.quality import REJECTS, TABLES
from chla_cloud.imagery.masks.review import QualityReview
from chla_cloud.imagery.masks.spatial import Reach
from chla_cloud.imagery.masks.spectral import classify, mask_bands
from chla_cloud.imagery.masks.zeros import classify_boxes
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.sources.scenes import Source
from chla_cloud.store.water_mask import WaterMask

DARK = [0.005, 0.008, 0.007, 0.002, 0.001]  # blue, green, red, near infrared, swir16
MUDDY = [0.07, 0.13, 0.14, 0.07, 0.025]
CLOUDY = [0.3, 0.3, 0.3, 0.3, 0.2]
SHADED_PLANTS = [0.015, 0.02, 0.012, 0.08, 0.035]
SHAPE = 100, 300


def filled(spectrum):
    return np.ones(SHAPE, "float32") * np.float32(spectrum)[:, None, None]


def speckle(share):
    return np.random.default_rng(0).random(SHAPE) < share


def review(codes, spectra, band="scl"):
    """Which pixels were read, and which are kept."""
    bits, window = (
        np.pad(TABLES[band][codes], 500, constant_values=Flag.no_data.value),
        Window(0, 0, *codes.shape),
    )
    green = np.pad(spectra[1], 500, constant_values=np.nan)
    read_bits, read_green = (lambda part, a=a: a[part.shifted(500, 500).slices].copy() for a in (bits, green))
    look = QualityReview(read_bits, window, Reach.at(20, 60), read_green)
    read, kinds = look.needed(np.ones(codes.shape, bool)), np.zeros(codes.shape, "uint16")
    classify(spectra, tuple(window), 0.05, kinds)
    look.settle(spectra, kinds)
    return read, look.quality & REJECTS == 0


@pytest.mark.parametrize(
    ("band", "clear", "cloud"), [("scl", 6, 8), ("qa_pixel", 21952, 22280), ("fmask", 96, 66)]
)
def test_specks_of_false_cloud_go_and_real_cloud_stays_unread(band, clear, cloud):
    codes, spectra = np.where(speckle(0.1), cloud, clear), filled(MUDDY)
    for real in (np.s_[:, 200:], np.s_[50:52, 50:52]):
        codes[real], spectra[:, *real] = cloud, filled(CLOUDY)[:, *real]
    read, kept = review(codes, spectra, band)
    expected = np.ones(SHAPE, bool)
    expected[45:57, 45:57] = False
    assert np.array_equal(kept[:, :180], expected[:, :180])
    assert not kept[:, 195:].any() and not read[:, 195:].any()


def test_landsats_buffer_goes_with_its_speck_and_cirrus_is_believed():
    codes = np.full(SHAPE, 21952)
    codes[20:27, 20:27], codes[23, 23], codes[70, 70] = 21954, 22280, 21956
    assert np.argwhere(~review(codes, filled(MUDDY), "qa_pixel")[1])[[0, -1]].tolist() == [[65, 65], [75, 75]]


@pytest.mark.parametrize("share", [0.3, 1])
def test_shadow_needs_a_cloud(share):
    codes = np.where(speckle(share), 3, 6)
    assert review(codes, filled(DARK))[1].all()
    codes[40:60, :20] = 9
    kept = review(codes, filled(DARK))[1]
    assert kept[:, 200:].all() and not kept[:, :150].any()


def test_a_patch_of_shadow_that_is_no_darker_than_the_rest():
    codes = np.full(SHAPE, 6)
    codes[:, :150] = 3
    assert review(codes, filled(DARK))[1].all()


@pytest.mark.parametrize("kind", ["a patch", "a dark speck", "over the shores of a pond"])
def test_real_shadow_whose_cloud_is_out_of_view(kind):
    codes, spectra = np.full(SHAPE, 6), filled(MUDDY)
    shaded = np.s_[50:52, 50:52] if kind == "a dark speck" else np.s_[30:70, 30:70]
    codes[shaded], spectra[:, *shaded] = 3, spectra[:, *shaded] * 0.3
    if "pond" in kind:
        codes[:], spectra = 3, filled(SHADED_PLANTS)
        spectra[:, 47:55, 47:55] = filled(DARK)[:, :8, :8]
    assert not review(codes, spectra)[1][shaded].any()


def test_real_labelled_cloud_is_upheld_and_muddy_water_is_not(real_data):
    table = pd.read_csv(real_data / "tables/superior-labelled-pixels/table.csv")
    spectra = np.repeat(np.float32(table[list(mask_bands(()))]).T, 12, axis=1)[:, None].copy()
    codes = np.where(np.arange(spectra.shape[2]) % 12 == 6, 8, 6)[None]
    kept = pd.Series(review(codes, spectra)[1][0, 6::12])
    assert kept[table["class"] == "cloud"].mean() < 0.04
    assert kept[table["class"].str.endswith("Sediment")].mean() > 0.85


@pytest.mark.parametrize("offset", [0, -0.1])
def test_a_gap_in_the_infrared_is_zero_only_over_water_and_without_an_offset(offset):
    spectra = np.float32([DARK, DARK, DARK, MUDDY, DARK, CLOUDY, SHADED_PLANTS]).T[:, None].copy()
    for pixel, gaps in enumerate([3, 4, [3, 4], 4, 2, 4, 4]):
        spectra[gaps, 0, pixel] = np.nan
    bands, kinds = mask_bands(()), np.zeros((1, 7), "uint16")
    sources = dict.fromkeys(bands, Source("", 1, 1e-4, offset, 0, None))
    classify_boxes(spectra, bands, sources, [Window(0, 0, 1, 7)], 0.05, kinds)
    assert (kinds[0] != Flag.no_data).tolist() == [offset == 0] * 4 + [False] * 3


def test_a_dense_bloom_is_not_scum_where_the_red_edge_stands_in():
    bloom, scum = [0.02, 0.06, 0.03, 0.075, 0.003], [0.03, 0.1, 0.05, 0.17, 0.02]
    bands, kinds = mask_bands({"rededge1"}), np.zeros((1, 2), "uint16")
    sources = dict.fromkeys(bands, Source("", 1, 1e-4, 0, 0, None))
    classify_boxes(
        np.float32([bloom, scum]).T[:, None].copy(), bands, sources, [Window(0, 0, 1, 2)], 0.05, kinds
    )
    assert (kinds[0] & Flag.floating_algae > 0).tolist() == [False, True]


def test_doubts_are_settled_alike_in_any_window(tmp_path):
    lake = Lake(tmp_path, 90, 300)
    lake.add("2021-01-01")
    scene, random = lake.scene(), np.random.default_rng(0).random((90, 300))
    scene["scl"][random < 0.02], scene["scl"][random > 0.9] = 8, 3
    scene["green"][random > 0.999] *= 0.3
    for where, surface in (
        (random < 0.001, "cloud"),
        (np.s_[:25, 20:45], "cloud"),
        (np.s_[40:50, 250:260], "soil"),
    ):
        paint(scene, where, surface)
    lake.add("2021-06-01", scene)
    whole = cc.open_reflectance(lake.job()).flags[-1].values
    assert all((whole & flag).any() for flag in (Flag.cloud, Flag.shadow, Flag.dry))
    assert (whole[:, 200:] & 511 == 0).mean() > 0.6
    mask = WaterMask(lake.job().folder / "water.zarr")
    with PassReader(cc.search(lake.job())[-1], Masking(mask.grid, 60, 0.05)) as reader:
        for window in Window(0, 0, 90, 300).split(37):
            _, flags, core = reader.read(window, mask.read)
            assert np.array_equal(flags[core], whole[window.slices])
