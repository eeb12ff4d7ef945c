from pathlib import Path

import chla_cloud as cc

ROOT = Path(__file__).parent.parent


def test_the_examples_are_the_studies():
    beibu, hong_kong = (cc.Job.load(ROOT / f"examples/{name}.yaml") for name in ("beibu-gulf", "hong-kong"))
    months = [int(day[5:7]) % 12 // 3 for day in beibu.scenes.include]
    assert [months.count(season) for season in range(4)] == [12, 4, 7, 11]
    assert (beibu.sensor, beibu.zones.path.exists(), hong_kong.pixel_size) == ("landsat", True, 10)


def test_summaries_show_text_as_text_and_no_token(lake):
    lake.add("2021-01-01")["id"] = "<script>"
    job = lake.job(seasons={"<b>wet": [1]})
    passes = cc.search(job)
    secret = cc.Job.load(lake.folder / "job.yaml", catalog="https://host/stac?key=SECRET", bloom=7)
    pages = [
        one._repr_html_() for one in (secret, passes, passes[0], passes.scenes[0], cc.load_model(job.model))
    ]
    assert not any(word in page for page in pages for word in ("<script>", "<b>wet", "SECRET"))
    for page, fact in zip(
        pages, ["bloom", "1 in &lt;b&gt;wet", "2021-01-01", "baseline 03.01", "typically off by"], strict=True
    ):
        assert fact in page
