"""The server's search page, driven in headless Chromium."""

import re

import pytest
from document_samples import pdf, write
from playwright.sync_api import expect
from samples import sentences
from servers import serving

import eigenpack as ep

HOSTILE = "</script><b>&amp;<img src=x onerror=alert(1)>${x}"
NAME = "<u onclick=alert(1)>\"'&?#%.md"
STORY = "\n\n".join(f"Part {n}: {text}" for n, text in enumerate(sentences(200)))


@pytest.fixture(scope="module")
def root(tmp_path_factory, sentence_model):
    root = tmp_path_factory.mktemp("page")
    files = {f"sea/{n}.txt": f"whale {text}" for n, text in enumerate(sentences(22))}
    files[f"odd/{NAME}"] = f"# `{HOSTILE}`\n\n😀😀 kraken {HOSTILE} {'x' * 300}"
    files["paper.pdf"] = pdf([["First."], ["Tides", "The narwhal is a whale."]], [("Tides", 1)])
    with ep.Collection(root / "docs", model=sentence_model) as docs:
        docs.sync(write(root / "notes", files | {"story.txt": STORY}), metadata={"tag": [HOSTILE]})
    ep.pack([[1.0, 0], [0, 1]], exact=True).save(root / "bare.epk")
    return root


@pytest.fixture(scope="module")
def server(root):
    with serving(root / "log", root / "docs", root / "bare.epk") as running:
        yield running


@pytest.fixture
def open_page(browser):
    """By the end of the test, the page must have run no stranger's code and asked nobody else."""
    faults, contexts = [], []

    def opened(url, width=1200):
        size = {"width": width, "height": 800}
        contexts.append(browser.new_context(viewport=size, has_touch=width < 500))
        page, home = contexts[-1].new_page(), re.match(r"http://[^/]+", url)[0]
        page.on("dialog", faults.append)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda asked: asked.url.startswith(home) or faults.append(asked.url))
        page.goto(url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


def test_by_keyboard_from_a_query_to_a_citation_and_its_context(open_page, server):
    page = open_page(server.url)
    expect(page.locator("#status")).to_contain_text("passages")
    page.keyboard.type("narwhal\n")
    first = page.locator("#hits > li").first
    expect(first.locator("h2")).to_have_text("Tides")
    expect(first.locator(".place")).to_have_text("paper.pdf · page 2")
    expect(first.locator("mark")).to_have_text("narwhal")
    assert page.url.endswith("/?q=narwhal")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(first.locator(".context div")).to_have_text(["First.", "Tides\nThe narwhal is a whale."])
    page.keyboard.press("/")
    page.keyboard.type('"Part 100"\n')
    expect(first.locator(".place")).to_contain_text("lines")
    first.locator("summary").press("Enter")
    first.get_by_role("button", name="Read more").press("Enter")
    expect(first.locator(".context div")).to_have_count(9)
    shown = " ".join(" ".join(first.locator(".context div").all_text_contents()).split())
    assert shown in " ".join(STORY.split())  # The overlaps are shown once.


def test_facets_pages_and_the_address(open_page, server):
    page = open_page(f"{server.url}/?q=whale")
    page.locator("#facets a", has_text=re.compile("^sea22$")).click()
    expect(page.locator("#chosen")).to_have_text("folder: sea \N{MULTIPLICATION SIGN}")
    seen = []
    for label in ("1 to 10", "11 to 20", "21 to 22"):
        expect(page.locator("#status")).to_have_text(f"Hits {label}")
        seen += page.locator("#hits h2").all_text_contents()
        if len(seen) < 22:
            page.get_by_role("link", name="Next").click()
    assert sorted(seen) == sorted(f"sea/{n}.txt" for n in range(22))
    expect(page.locator("#pages a")).to_have_text(["Previous"])
    expect(open_page(page.url).locator("#hits h2")).to_have_text(seen[20:])
    page.go_back()
    expect(page.locator("#hits h2")).to_have_text(seen[10:20])
    page.locator("#chosen a").click()
    expect(page).to_have_url(f"{server.url}/?q=whale")
    page.select_option("#collection", "bare")
    expect(page.locator("#status.fault")).to_contain_text("does not record a model")


@pytest.mark.parametrize("width", [340, 1200])
def test_hostile_text_stays_text_and_fits_the_screen(open_page, server, width):
    page = open_page(f'{server.url}/?f=["<i>",1&page=x', width)
    page.fill("#query", f"kraken {HOSTILE}")
    page.keyboard.press("Enter")
    first = page.locator("#hits > li").first
    expect(first.locator("h2")).to_have_text(HOSTILE)
    expect(first.locator(".place")).to_contain_text(NAME)
    expect(first.locator("mark", has_text="kraken")).to_have_text("kraken")
    expect(first).to_be_in_viewport()
    first.locator("summary").click()
    expect(first.locator(".context")).to_contain_text(HOSTILE)
    if width < 500:
        page.tap("#narrowing summary")
    page.locator("#facets a", has_text="odd1").click()
    expect(page.locator("#status")).to_have_text(re.compile("Hits 1 to [12]$"))
    assert page.title().startswith(f"kraken {HOSTILE}")
    assert page.locator("body b, body u, body i, body img, body script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_asks_for_the_token(open_page, root):
    with serving(root / "token.log", root / "docs", "--token", "a-long-token") as server:
        page = open_page(f"{server.url}/?q=narwhal")
        expect(page.locator("#token")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.locator("#status")).to_have_text("That token is wrong.")
        page.fill("#token", "a-long-token")
        page.keyboard.press("Enter")
        expect(page.locator("#hits h2").first).to_have_text("Tides")
        assert "token" not in page.url
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#status")).to_contain_text("does not answer")
