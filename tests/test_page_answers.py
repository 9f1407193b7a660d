"""That the pages answer what is asked of them, on a desktop and on a phone."""

import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import sklearn
from oracles import clustered
from playwright.sync_api import expect
from samples import mixed_table
from sklearn.neighbors import NearestNeighbors

import eigenpack as ep
from eigenpack._report import map as mapping
from eigenpack._report import report as reporting

ROWS = clustered(400, 16)
LONG = "https://a.example/" + "x" * 60
KEYS = ["authenticity", "cities", f"{LONG}/1/{'y' * 30}", f"{LONG}/2/{'y' * 30}"]
KEYS += [f"w{row}" for row in range(4, 400)]
WORDS = ep.Vectors(ROWS, keys=KEYS, metadata={"kind": np.where(ROWS[:, 0] > 0, "up", "down")})
TABLE = mixed_table().rename(columns={"a": "=<b>a"})
SIZES = pytest.mark.parametrize("width", [360, 1200])


def data_of(path, name="map"):
    return json.loads(re.search(f'id="{name}-data"[^>]*>(.*?)</script>', path.read_text())[1])


@pytest.fixture(scope="module")
def of_words(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for module in (reporting, mapping):
            patch.setattr(module, "POINTS", 10)
        path = tmp_path_factory.mktemp("pages") / "words.html"
        ep.report(WORDS, path, include=KEYS[:4], analogy=["w50", "w60", "w70"], color="kind")
    return path


def ask(page, key):
    page.fill("#find", key)
    page.press("#find", "Enter")
    return page.locator("#chosen")


def swipe(page, selector, across, down):
    """How far the page scrolls."""
    page.locator(selector).first.evaluate("e => e.scrollIntoView({block: 'center'})")
    box, before = page.locator(selector).first.bounding_box(), page.evaluate("scrollY")
    x, y = box["x"] + box["width"] * 0.6, box["y"] + box["height"] * 0.4
    touch = page.context.new_cdp_session(page)
    for step in range(9):
        points = [{"x": x + across * step / 8, "y": y + down * step / 8}]
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_timeout(150)
    return abs(page.evaluate("scrollY") - before)


@SIZES
def test_a_word_map(visit, of_words, width):
    page = visit(of_words, width)
    listed = page.locator("#listed button")
    expect(ask(page, "city")).to_contain_text(re.compile("“city” is not on this page.*--include"))
    expect(listed.filter(has_text="cities")).to_have_count(1)
    for key in (KEYS[3], "W60"):
        expect(ask(page, key)).to_contain_text("Nearest to")
    expect(ask(page, page.locator("td").filter(has_text="w").first.inner_text())).to_contain_text(
        "Nearest to"
    )
    page.fill("#find", f"{LONG}/2")
    expect(listed).to_have_count(1)
    for step in range(6):
        listed.nth(9 * bool(step)).click()
        expect(listed).to_have_count(10)
        key, kind, _ = listed.first.locator("span").all_text_contents()
        assert key not in KEYS or kind == ("up" if WORDS[key][0] > 0 else "down")
    if width < 500:
        assert min(swipe(page, chart, 0, 80) for chart in ("#map", ".chart >> nth=1")) > 30
        page.fill("#find", "cities")
        page.locator("#map").scroll_into_view_if_needed()
        box = page.locator("#map .scatterlayer .trace").last.locator(".point").bounding_box()
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(page.locator("#chosen")).to_contain_text("Nearest to “cities”")


@SIZES
def test_the_biplot_and_its_tables(visit, tmp_path, width):
    pca = ep.PCA(3, categorical=["kind", "side"], whiten=True).fit(TABLE)
    with sklearn.config_context(transform_output="pandas"):
        findings = ep.report(pca, path := tmp_path / "page.html", data=TABLE[:50], color="kind")
    assert re.search(r"fitted to, 3 components keep.*On the 50 rows given", " ".join(findings))
    assert re.search(r"mostly .*[+]0\.\d", " ".join(findings))
    codes, page = pca.transform(TABLE), visit(path, width)
    np.testing.assert_allclose(data_of(path)["y"], codes[:50, 1], rtol=1e-3)
    expect(page.locator("#map .xtitle")).to_have_text("pc1")
    expect(page.locator("section").last).to_contain_text("as the model's codes")

    page.press("#up", "ArrowDown")
    expect(page.locator("#biplot .ytitle")).to_contain_text("pc3")
    expect(page.locator("#circle .annotation-text").filter(has_text="=<b>a")).to_have_count(1)
    tips = page.locator("#circle").evaluate("e => e.data[0]")
    own = np.corrcoef(TABLE["b"], codes[:, 2])[0, 1]
    assert tips["y"][tips["hovertext"].index("b")] == pytest.approx(own, abs=1e-3)
    centres = page.locator("#biplot").evaluate("e => e.data.at(-1)")
    centre = codes[TABLE["kind"] == "x", 2].mean()
    assert centres["y"][centres["hovertext"].index("kind=x")] == pytest.approx(centre, rel=1e-3)

    with page.expect_download() as saved:
        page.locator("section", has_text="A loading is").locator("a").nth(1).press("Enter")
    table = pd.read_csv(io.BytesIO(saved.value.path().read_bytes()), index_col=0)
    assert table.index[0] == "'=<b>a"
    np.testing.assert_allclose(table, pca.loadings_)


@SIZES
def test_the_lab_on_a_table(visit, cli, tmp_path, width):
    TABLE.assign(b=TABLE["b"] + 500).to_csv("table.csv", index=False)
    cli("lab", "table.csv", "--columns", "b,c", "--standardize")
    np.testing.assert_allclose(
        np.mean(data_of(tmp_path / "lab.html", "cloud")["points"]), 0, atol=1e-9
    )
    page = visit(tmp_path / "lab.html", width)
    expect(page.locator("#cloud .tick").filter(has_text=re.compile("^0$"))).to_have_count(2)
    page.click("#best")
    page.click("#centre")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#degrees")).to_have_text(f"{float(page.input_value('#angle')):.1f}°")
    expect(page.locator("#remark")).to_contain_text(
        "mean." if page.is_checked("#centre") else "origin"
    )
    if width < 500:
        angle = page.input_value("#angle")
        assert swipe(page, "#cloud", 0, -80) + swipe(page, "#cloud", 0, 80) > 30
        assert page.input_value("#angle") == angle
        swipe(page, "#cloud", 80, 0)
        assert page.input_value("#angle") != angle


def test_a_comparison_says_what_it_leaves_out(visit, tmp_path):
    noise = np.random.default_rng(0).normal(size=ROWS.shape)
    ep.report(ep.compare(ROWS + 50, noise), tmp_path / "page.html")
    text = visit(tmp_path / "page.html", 360).locator("main")
    for words in (r"390 more keys changed", r"and \d more", "Over 100% unexplained means"):
        expect(text).to_contain_text(re.compile(words))


def test_a_numeric_colour_is_no_feature(cli):
    TABLE[["b", "c"]].assign(group=np.arange(len(TABLE)) % 3 * 100).to_csv("a.csv", index=False)
    assert "2 wide" in cli("report", "a.csv", "--color", "group").out
    assert "of 2 features" in cli("reduce", "a.csv", "--color", "group", "--report", "a.html").out


def test_an_index_is_matched_with_the_given_rows_by_key(tmp_path):
    index, path = ep.pack(WORDS, bytes_per_vector=4), tmp_path / "page.html"
    index.remove(KEYS[:4])
    findings = " ".join(ep.report(index, path, data=ep.Vectors(ROWS[299::-1], keys=KEYS[299::-1])))
    assert re.search(r"4 of the given rows are not in the index.*lack 100 .*'w300'", findings)
    assert data_of(path)["keys"] == KEYS[4:300]
    with pytest.raises(ep.InputError, match="not the index's originals"):
        ep.report(index, path, data=ep.Vectors(ROWS[::-1], keys=KEYS))
    some_wrong = ep.Vectors(np.vstack([ROWS[:300], ROWS[:100]]), keys=KEYS)
    assert "25.0% of the given rows differ" in str(
        ep.report(ep.pack(WORDS, exact=True), path, data=some_wrong)
    )
    ep.report(index, path)
    assert "among the packed vectors" in data_of(path)["measure"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_neighbour_map_shows_clusters_and_places_every_row(tmp_path, monkeypatch, metric):
    rng, kinds = np.random.default_rng(0), np.arange(600) % 20
    rows = 6 * np.eye(20)[kinds] + rng.normal(size=(600, 20)) * 0.7
    monkeypatch.setattr(reporting, "POINTS", 200)
    right = {}
    for layout in ("pca", "neighbors"):
        path, export = tmp_path / "page.html", tmp_path / "map.parquet"
        ep.report(rows, path, layout=layout, metric=metric, export=export)
        table, page = pq.read_table(export).to_pandas(), data_of(path)
        near = NearestNeighbors(n_neighbors=10).fit(table[["x", "y"]]).kneighbors()[1]
        right[layout] = (kinds[near] == kinds[:, None]).mean()
        order = np.array(page["keys"], int)
        np.testing.assert_allclose(table["x"][order], page["x"], rtol=1e-3, atol=1e-6)
        true = (
            NearestNeighbors(n_neighbors=10, metric=metric).fit(rows[order[:200]]).kneighbors()[1]
        )
        seen = (
            NearestNeighbors(n_neighbors=10)
            .fit(table[["x", "y"]].iloc[order[:200]])
            .kneighbors()[1]
        )
        stated = float(re.search(r"It keeps ([\d.]+)%", path.read_text())[1])
        assert stated == pytest.approx(1000 * (true[:, :, None] == seen[:, None]).mean(), abs=0.3)
    assert right["pca"] < 0.6 < 0.9 < right["neighbors"]
