"""The report and the lab, driven in headless Chromium."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from oracles import clustered, neighbours
from playwright.sync_api import expect
from samples import sentences, stripes

import eigenpack as ep
from eigenpack._report import report as reporting

HOSTILE = "</script><b>&amp;<img src=x onerror=alert(1)>%{x}"
ROWS = clustered(1200, 16)
KEYS = [HOSTILE, *(f"item {row}" for row in range(1, 1200))]
METADATA = {
    "<i>kind": ["<u>a", "b", None] * 400,
    "size": np.where(ROWS[:, 0] > 1, np.nan, ROWS[:, 0]),
}
VECTORS = ep.Vectors(ROWS, keys=KEYS, metadata=METADATA)


@pytest.fixture(scope="module")
def of_vectors(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "vectors.html"
    ep.report(VECTORS, path, analogy=KEYS[:3], title=HOSTILE, color="<I>KIND")
    return path


def listed(page):
    return page.locator("#listed button span:first-child")


def true_neighbours(row):
    return [KEYS[other] for other in neighbours(ROWS, ROWS[[row]], "cosine", 11)[0][0, 1:]]


@pytest.mark.parametrize("width", [360, 1200])
def test_the_map_by_keyboard(visit, of_vectors, width):
    page = visit(of_vectors, width)
    expect(page.locator("h2")).to_have_text(["Spectrum", "Packing", "Map", "Analogy"])
    page.focus("#find")
    page.keyboard.type("ITEM 7")
    expect(page.locator("#chosen")).to_contain_text("111 of the 1200")
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text(true_neighbours(7))
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#map .colorbar")).to_have_count(1)
    page.locator("#listed button").first.press("Enter")
    expect(listed(page)).to_have_text(true_neighbours(KEYS.index(true_neighbours(7)[0])))


def test_the_map_by_mouse_and_keys_stay_text(visit, of_vectors):
    page = visit(of_vectors)
    assert page.title() == page.text_content("h1") == HOSTILE
    expect(page.locator("#map .legendtext")).to_have_text(["other or none", "<u>a", "b"])
    expect(page.locator(".chart .textpoint").first).to_contain_text("</script><b>")
    page.fill("#find", "</script>")
    expect(listed(page)).to_have_text([HOSTILE])
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map .scatterlayer .trace").last.locator(".point").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    expect(page.locator("#map .hovertext")).to_have_text(HOSTILE)
    page.mouse.down()
    page.mouse.up()
    expect(listed(page)).to_have_text(true_neighbours(0))


def test_neighbours_come_from_all_rows_and_not_from_the_sample(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "POINTS", 20)
    ep.report(ep.pack(VECTORS, exact=True), tmp_path / "page.html", include=["item 9"])
    page = visit(tmp_path / "page.html")
    page.fill("#find", "item 9")
    page.press("#find", "Enter")
    expect(listed(page)).to_have_text(true_neighbours(9))


def a_table():
    frame = pd.DataFrame(ROWS[:300, :4] @ np.diag([9, 5, 1, 1]), columns=[HOSTILE, "b", "c", "d"])
    frame.loc[17, "c"] = 15
    return ep.PCA(2).fit(frame), frame.assign(unused=1.5)


def images(kind):
    pictures = stripes(60)[0]
    return kind.fit(
        pictures if isinstance(kind, ep.Autoencoder) else pictures.reshape(60, -1)
    ), pictures


ENDS = "The ends of each component"
THINGS = {
    "pca": (
        a_table,
        ["Spectrum", "Biplot", "Loadings", "Worst-fitted rows", "Map"],
        "worst-fitted row is “17”",
    ),
    "pca alone": (
        lambda: (a_table()[0], None),
        ["Spectrum", "Loadings", "Correlations"],
        f"mostly {HOSTILE}",
    ),
    "pca of images": (
        lambda: images(ep.PCA(4)),
        [ENDS, "Spectrum", "Worst-fitted rows", "Reconstructions", "Topics", "Map"],
        "4 component",
    ),
    "index": (
        lambda: (ep.pack(VECTORS, bytes_per_vector=8), ROWS),
        ["Spectrum", "Packing", "Map"],
        "in 8 bytes each",
    ),
    "index alone": (
        lambda: (ep.pack(ROWS, bytes_per_vector=8), None),
        ["Spectrum", "Map"],
        "as they are stored",
    ),
    "autoencoder": (
        lambda: images(ep.Autoencoder(4, hidden=(8,), epochs=4)),
        ["Training", "Spectrum", "Worst-fitted rows", "Reconstructions", "Map"],
        "PCA at the same width",
    ),
    "glove": (
        lambda: (ep.GloVe(4).fit(sentences(99)), None),
        ["Training", "Spectrum", "Map"],
        "GloVe trained",
    ),
    "comparison": (
        lambda: (ep.compare(VECTORS, ROWS[:, :4]), None),
        ["The two spaces", "Neighbours"],
        "drops some of it",
    ),
    "evaluation": (lambda: (ep.evaluate(VECTORS), None), ["Figures"], "1,200 vectors"),
    "equal rows": (lambda: (np.ones((3, 1)), None), ["Map"], "All rows are equal"),
}


@pytest.mark.parametrize("name", THINGS)
def test_each_kind_of_thing_gets_its_sections(visit, tmp_path, name):
    make, sections, finding = THINGS[name]
    thing, data = make()
    findings = ep.report(thing, tmp_path / "page.html", data=data)
    page = visit(tmp_path / "page.html", 360)
    expect(page.locator("h2")).to_have_text(sections)
    assert page.locator("#findings li").all_text_contents() == findings
    assert finding in " ".join(findings)
    if "Reconstructions" in sections:
        pixels = page.locator("canvas").first.evaluate(
            "c => [...c.getContext('2d').getImageData(0, 0, 12, 12).data]"
        )
        assert (
            np.corrcoef(pixels[::4], data[int(page.text_content(".images figcaption"))].ravel())[
                0, 1
            ]
            > 0.999
        )


def test_the_lab_on_a_hand_worked_case(visit, cli, tmp_path):
    (tmp_path / "points.csv").write_text(f"{HOSTILE},y\n5,6\n1,2\n4,3\n2,5\n")
    cli("lab", "points.csv")
    page = visit(tmp_path / "lab.html")
    error, degrees = page.locator("#error"), page.locator("#degrees")
    expect(page.locator("#cloud text").first).to_contain_text("</script><b>")
    page.press("#angle", "Home")
    expect(error).to_have_text("10")
    page.press("#angle", "ArrowRight")
    expect(degrees).not_to_have_text("0.0°")
    page.press("#best", "Enter")
    expect(degrees).to_have_text("45.0°")
    expect(error).to_have_text("4")
    expect(page.locator("#kept")).to_have_text("80.0%")

    box = page.locator("#cloud .marker").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x + 100, y)
    page.mouse.down()
    page.mouse.move(x - 100, y - 100, steps=3)
    page.mouse.up()
    expect(error).to_have_text("16")

    page.press("#centre", "Space")
    page.click("#best")
    least = np.linalg.svd([[5, 6], [1, 2], [4, 3], [2, 5]], compute_uv=False)[1] ** 2
    expect(error).to_have_text(f"{least:.4g}")


def test_the_lab_without_a_file_on_a_phone(visit, cli, tmp_path):
    cli("lab")
    expect(visit(tmp_path / "lab.html", 360).locator(".residual")).to_have_count(40)


def test_the_export_has_every_rows_place_and_neighbours(cli):
    ep.write(VECTORS, "vectors.parquet")
    cli("report", "vectors.parquet", "--export", "map.parquet", "--metric", "euclidean")
    table = pq.read_table("map.parquet").to_pydict()
    assert list(table) == ["key", "x", "y", "neighbors", "<i>kind", "size"]
    assert table["key"] == KEYS
    np.testing.assert_allclose(
        np.transpose([table["x"], table["y"]]), ep.PCA(2).fit_transform(ROWS), atol=1e-3
    )
    rows, distances = neighbours(ROWS, ROWS, "euclidean", 11)
    np.testing.assert_array_equal([each["ids"] for each in table["neighbors"]], rows[:, 1:])
    np.testing.assert_allclose(
        [each["distances"] for each in table["neighbors"]], distances[:, 1:], rtol=1e-5
    )


def test_results_in_a_notebook_keep_keys_as_text():
    index = ep.pack(VECTORS, exact=True)
    page = index.search(ROWS[0])._repr_html_()
    assert "<table>" in page
    assert "&lt;/script&gt;&lt;b&gt;" in page
    assert "<b>" not in page + a_table()[0].summary_._repr_html_()
    assert "1,200 vectors" in index._repr_html_()


def test_a_mistake_writes_nothing(tmp_path):
    for options, message in (
        ({"color": "hue"}, "no column 'hue'"),
        ({"analogy": KEYS[:2]}, "expected three"),
        ({"data": ROWS}, "needs none"),
        ({"export": tmp_path / "map.csv"}, ".parquet"),
    ):
        with pytest.raises(ep.InputError, match=message):
            ep.report(VECTORS, tmp_path / "page.html", **options)
    with pytest.raises(ep.InputError, match="not fitted"):
        ep.report(ep.PCA(), tmp_path / "page.html")
    assert not list(tmp_path.iterdir())
