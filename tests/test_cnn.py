from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from support.lake import BANDS, Lake, chla, paint

import chla_cloud as cc
from chla_cloud.demo.cnn_matchups import simulated_matchups
from chla_cloud.models.cnn import convolutional as cnn
from chla_cloud.models.cnn.networks import PaperNet

pytestmark = pytest.mark.xdist_group("cnn")
TABLE = simulated_matchups(BANDS, 120)


@pytest.fixture(scope="module", params=["cnn", "cnn-paper"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("cnn") / "model.safetensors"
    cc.train(TABLE, kind=request.param, epochs=3).save(path)
    return cc.load_model(path)


def image(land=0.3):
    """Water with holes, and land whose brightness must not matter."""
    random = np.random.default_rng(0)
    layers = {band: TABLE[band][0] * random.lognormal(0, 0.1, (1, 21, 110)) for band in BANDS}
    masked = random.random((1, 21, 110)) < 0.1
    masked[..., :5, 90:] = True
    variables = {
        band: (("time", "y", "x"), np.where(masked, land, layer).astype("float32"))
        for band, layer in layers.items()
    }
    return xr.Dataset(variables).assign(flags=(("time", "y", "x"), masked.astype("uint16") * 2))


def test_the_papers_network_has_its_393748_convolution_weights():
    assert sum(weights.numel() for weights in PaperNet(12, 7).convolutions.parameters()) == 393_748


def test_an_image_equals_its_patches_whatever_the_chunks_and_the_land(model):
    whole = cc.predict(image(), model).chla
    padded = image(np.nan).isel(time=0).pad(y=3, x=3)
    records = np.rec.fromarrays([padded[band].values for band in BANDS], names=BANDS)
    places = np.argwhere(whole[0].notnull().values)
    assert len(places) == (image().flags == 0).sum()
    patches = pd.DataFrame(
        {"patch": pd.Series([records[y : y + 7, x : x + 7] for y, x in places], dtype=object)}
    )
    np.testing.assert_allclose(
        whole[0].values[*places.T], np.maximum(model.predict(patches), 0.01), rtol=1e-4
    )
    for chunks in ({"y": 8, "x": 37}, {"y": 2}):
        lazy = cc.predict(image(0.9).chunk(chunks), model).chla
        assert lazy.chunks
        np.testing.assert_allclose(lazy, whole, rtol=1e-4)


def test_seeded_training_repeats_and_leaves_torch_as_it_was(model):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    assert cc.train(TABLE, kind=model.kind, epochs=3).digest == model.digest
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_it_has_an_interval_a_domain_and_shap_values(model):
    assert model.interval[0] < model.interval[1]
    assert cc.predict(image().assign(red=image().red + 0.2), model).flags.max() & cc.Flag.unlike_training
    shares = cc.explain(model, TABLE[:8], rounds=2)
    np.testing.assert_allclose(
        shares.sum(axis=1) + shares.attrs["mean_prediction"], model.predict(TABLE[:8]), rtol=1e-3
    )


@pytest.mark.parametrize("model", ["cnn"], indirect=True)
def test_the_cube_has_no_seam_between_tiles(model, tmp_path):
    lake = Lake(tmp_path, 30, 1100)
    lake.add(
        "2021-06-01",
        paint(lake.scene(np.random.default_rng(0).uniform(3, 20, (30, 1100))), np.s_[3, 1020], "cloud"),
    )
    replace(model, resolution=20).save(tmp_path / "cnn.safetensors")
    cube = lake.mapped(model="cnn.safetensors")
    np.testing.assert_allclose(
        cube.chla, cc.predict(cc.open_reflectance(lake.job()).load(), model).chla, rtol=6e-4
    )
    refused = chla("map", lake.job_file(model="cnn.safetensors", resolution=10, output="fine"))
    assert "trained on pixels of 20 m" in refused.stderr


@pytest.mark.parametrize("model", ["cnn"], indirect=True)
def test_it_learns_from_few_samples(model):
    unseen = simulated_matchups(BANDS, 600, seed=1)
    errors = [
        np.abs(np.log(one.predict(unseen) / unseen.chla)).mean()
        for one in (model, cc.train(TABLE, kind="gbdt"))
    ]
    assert errors[0] < errors[1]


def test_the_patch_size_table():
    table = cc.compare(TABLE[:30], kinds=["cnn-paper"], patch_sizes=[3, 9], epochs=1).tables["patch_sizes"]
    assert table.patch_size.tolist() == [3, 9]
    assert table.rmse.notna().all()
    with pytest.raises(cc.InputError, match="must be odd"):
        cc.compare(TABLE, kinds=["cnn"], patch_sizes=[4])


def test_without_torch_or_patches_the_message_says_what_to_do(monkeypatch):
    with pytest.raises(cc.InputError, match="no `patch` column"):
        cc.train(TABLE.drop(columns="patch"), kind="cnn")
    monkeypatch.setattr(cnn, "find_spec", lambda name: None)
    with pytest.raises(cc.InputError, match=r'pip install "\.\[cnn\]"'):
        cc.train(TABLE, kind="cnn")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_a_gpu_agrees_with_the_cpu(model):
    on_gpu, on_cpu = (cc.predict(image(), model, device=device).chla for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-4)
