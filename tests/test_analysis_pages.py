"""The reports on topics, audits, drift and coresets, and walking the map, in headless Chromium."""

import base64
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from samples import TOPICS, blobs, sentences, stripes
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine

import eigenpack as ep
from eigenpack._report import map as mapping
from eigenpack._report import report as reporting

HOSTILE = "</script><b>x</b><img src=x onerror=alert(1)>"
KINDS = np.arange(150) % 3
ROWS = np.random.default_rng(0).normal(size=(150, 12)) + 9 * np.eye(3, 12)[KINDS]
NAMES = np.array([HOSTILE[9:17], "farm", "sky"])
LABELS = NAMES[np.where(np.arange(150) == 40, 2, KINDS)]
TEXTS = [f"{text} {HOSTILE}" if row == 40 else text for row, text in enumerate(sentences(150))]
WRITTEN = ep.Vectors(ROWS, keys=[f"d{row}" for row in range(150)], metadata={"text": TEXTS})


def data_of(path):
    return json.loads(re.search('id="map-data"[^>]*>(.*?)</script>', path.read_text())[1])


def saved(page, name):
    link = page.locator(f'a[download="{name}"]').get_attribute("href")
    return pd.read_csv(io.BytesIO(base64.b64decode(link.split(",")[1])))


@pytest.fixture(scope="module")
def of_audit(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "audit.html"
    ep.report(ep.audit(WRITTEN, LABELS, ROWS[[7]]), path)
    return path


@pytest.mark.parametrize("width", [360, 1200])
def test_an_audit_says_what_the_rows_are_about_and_leads_to_a_wrong_label(visit, of_audit, width):
    page = visit(of_audit, width)
    expect(page.locator("#findings")).to_contain_text(
        re.compile("1 label is doubtful.*3 topics", re.S)
    )
    regions = page.locator("#map .annotation-text")
    expect(regions).to_have_count(3)
    named = [set(name.split(", ")) for name in regions.all_text_contents()]
    assert all(any(words <= set(topic) for words in named) for topic in TOPICS.values())

    page.locator("nav a", has_text="Doubtful labels").press("Enter")
    page.keyboard.press("Tab")
    expect(card := page.locator(":focus")).to_contain_text(re.compile(r"d40\s*sky.*<b>x", re.S))
    expect(page.locator(".card h3").first).to_have_text("Labelled “sky”, likelier “farm”")
    page.keyboard.press("Enter")
    expect(page.locator("#shown")).to_contain_text(re.compile("d40: .*sky$"))
    expect(page.locator("#listed .kind")).to_have_text(["farm"] * 10)
    expect(page.locator("#listed button").first).to_be_in_viewport()
    nearest = f"d{cdist(ROWS[[40]], ROWS)[0].argsort()[1]}"
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_contain_text(f"“{nearest}”")
    page.press("#back", "Enter")
    expect(page.locator("#chosen")).to_contain_text("“d40”")
    page.press("#back", "Enter")
    expect(card).to_contain_text("d40")
    expect(card).to_be_in_viewport()
    assert saved(page, "leaks.csv").to_dict("records") == [{"key": "d7", "of": 0, "distance": 0}]

    page.fill("#find", "d99")
    page.press("#find", "Enter")
    expect(page.locator("#listed button").first).to_be_in_viewport()


def test_a_zoomed_map_follows_the_walk_and_can_be_reset(visit, of_audit):
    page, ranges = visit(of_audit), "e => [e._fullLayout.xaxis.range, e._fullLayout.yaxis.range]"
    (chart := page.locator("#map")).scroll_into_view_if_needed()
    whole, box = chart.evaluate(ranges), chart.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 160, box["y"] + 260, steps=3)
    page.mouse.up()
    expect(page.locator("#reset")).to_be_enabled()
    data = data_of(of_audit)
    for key in ("d0", "d1"):
        page.fill("#find", key)
        page.press("#find", "Enter")
        expect(page.locator("#chosen")).to_contain_text(f"“{key}”")
        (left, right), (bottom, top) = chart.evaluate(ranges)
        assert left < data["x"][data["keys"].index(key)] < right < left + np.ptp(whole[0]) / 5
        assert bottom < data["y"][data["keys"].index(key)] < top
    page.click("#reset")
    expect(page.locator("#reset")).to_be_disabled()
    assert np.ptp(chart.evaluate(ranges)[0]) > 0.8 * np.ptp(whole[0])


def test_the_commands_write_their_reports(cli, visit, tmp_path):
    ep.write(WRITTEN.take(np.arange(150) < 75), "old.parquet")
    ep.write(WRITTEN.take((np.arange(150) >= 75) & (KINDS > 0)), "new.parquet")
    for command, title in (
        ("topics old.parquet", "Topics"),
        ("drift old.parquet new.parquet", "Changed topics"),
        ("coreset old.parquet --count 5", "Chosen rows"),
    ):
        printed = cli(*command.split(), "--report", "page.html").out
        page = visit(tmp_path / "page.html", 360)
        expect(page.locator("h2").first).to_have_text(title)
        expect(page.locator("#findings li").first).to_have_text(printed.splitlines()[0])
        page.locator(".card button").first.tap()
        expect(page.locator("#listed button")).to_have_count(10)


def test_a_pca_shows_the_texts_and_images_at_its_ends(visit, tmp_path):
    pca, path = ep.PCA(2).fit(WRITTEN), tmp_path / "page.html"
    order = np.asarray(pca.transform(WRITTEN))[:, 0].argsort()
    assert pca.summary_.ends[0]["highest"] == [TEXTS[row] for row in order[:-4:-1]]
    assert TEXTS[order[0]][:20] in str(pca.summary_)
    ep.report(pca, path, data=WRITTEN)
    names = visit(path).locator(".card").first.locator(".name")
    expect(names).to_have_text([f"d{row}" for row in [*order[:3], *order[:-4:-1]]])

    images = stripes(40)[0]
    pca = ep.PCA(2).fit(images.reshape(40, -1))
    ep.report(pca, path, data=images)
    source = re.search('class="thumbnail" src="data:image/png;base64,(.*?)"', path.read_text())[1]
    lowest = images[pca.transform(images.reshape(40, -1))[:, 0].argmin()]
    expected = 255 * (lowest - images.min()) / np.ptp(images)
    np.testing.assert_allclose(Image.open(io.BytesIO(base64.b64decode(source))), expected, atol=1)


def test_a_table_as_large_as_a_models_tokens_is_whole(tmp_path, monkeypatch):
    assert mapping._ALL_ROWS * mapping.POINTS > 50_257
    for module in (reporting, mapping):
        monkeypatch.setattr(module, "POINTS", 20)
    rows = blobs(350)[0]
    ep.report(rows, tmp_path / "page.html", metric="euclidean")
    data = data_of(tmp_path / "page.html")
    order = np.array(data["keys"], int)
    true = cdist(rows[order], rows).argsort(axis=1)[:, 1:11]
    np.testing.assert_array_equal(order[data["neighbours"]], true)


NAMES_AND_TIPS = """chart => {
  const box = (e) => e.getBoundingClientRect(), area = box(chart.querySelector('.nsewdrag'));
  const {xaxis, yaxis} = chart._fullLayout;
  return [...chart.querySelectorAll('.annotation')].flatMap((each) => {
    const note = chart.layout.annotations[each.dataset.index], b = box(each.querySelector('text'));
    const tip = [area.x + xaxis.l2p(note.x), area.y + yaxis.l2p(note.y)];
    return note.text ? [[b.left, b.right, b.top, b.bottom, ...tip]] : [];
  });
}"""


def test_a_biplots_names_keep_to_their_arrows_as_a_phone_turns(visit, tmp_path):
    wine = load_wine(as_frame=True).data
    ep.report(ep.PCA(3, standardize=True).fit(wine), tmp_path / "page.html", data=wine)
    page = visit(tmp_path / "page.html", 360)
    expect(page.locator("#findings")).to_contain_text("were standardised")
    page.select_option("#across", index=1)
    page.select_option("#up", index=2)
    sizes = []
    for turns in (0, 2):
        for width in (800, 360) * turns:
            page.set_viewport_size({"width": width, "height": 1160 - width})
            page.wait_for_timeout(400)
        sizes.append(
            [
                area.bounding_box()["width"]
                for area in page.locator("#biplot .nsewdrag, #circle .nsewdrag").all()
            ]
        )
        for chart in ("#biplot", "#circle"):
            expect(page.locator(f"{chart} .annotation")).to_have_count(26)
            left, right, top, bottom, x, y = np.transpose(
                page.locator(chart).evaluate(NAMES_AND_TIPS)
            )
            assert np.hypot(x - x.clip(left, right), y - y.clip(top, bottom)).max() < 30
            overlaps = (left[:, None] < right - 1) & (top[:, None] < bottom - 1)
            assert (overlaps & overlaps.T).sum() == 13
    np.testing.assert_allclose(*sizes, atol=1)
    contributions = saved(page, "contributions.csv").set_index("column")
    np.testing.assert_allclose(contributions, ep.PCA(3, standardize=True).fit(wine).contributions_)


def test_saved_tables_are_whole(visit, tmp_path):
    moved = ROWS + 3 * (np.arange(150) < 30)[:, None]
    found = ep.compare(ROWS, moved)
    ep.report(found, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert sorted(saved(page, "moved-keys.csv")["key"]) == list(range(30))
    residuals = saved(page, "residuals.csv").set_index("allowing")["unexplained"]
    assert residuals["affine"] == pytest.approx(found.residuals["affine"], rel=1e-12)


def test_findings_name_what_was_lost_and_what_was_missing(tmp_path):
    index = ep.pack(blobs(900)[0], bytes_per_vector=6)
    first = ep.report(index, tmp_path / "page.html")[0]
    assert first.startswith(f"What is lost: {1 - index.quality.recall:.1%} of the true 10")
    wine = load_wine(as_frame=True).data
    wine.loc[:8, "ash"] = np.nan
    findings = " ".join(ep.report(ep.PCA(2, missing="impute").fit(wine), tmp_path / "page.html"))
    assert re.search(r"missing in ash \(9\).*known cells were hidden.*standardize=True", findings)


def test_the_labs_plane_has_the_error_that_numpy_gives(visit, cli, tmp_path):
    pd.DataFrame(points := ROWS[:50, :3]).add_prefix("x").to_csv("points.csv", index=False)
    cli("lab", "points.csv")
    page, centred = visit(tmp_path / "lab.html", 360), points - points.mean(axis=0)
    expect(page.locator("#plane-error")).to_have_text(f"{(centred[:, 2] ** 2).sum():.4g}")
    page.press("#best-plane", "Enter")
    least = np.linalg.svd(centred, compute_uv=False)[2] ** 2
    expect(page.locator("#plane-error")).to_have_text(f"{least:.4g}")
    before = page.locator("#space .dot").first.get_attribute("cx")
    page.press("#space", "ArrowLeft")
    assert page.locator("#space .dot").first.get_attribute("cx") != before
