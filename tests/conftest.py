import gc
import json
import shutil
import sys
from typing import NamedTuple

import pytest
import samples
import windows
from tabs import Tabs

from eigenpack._kernels import native


def pytest_collection_modifyitems(items):
    for item in items if sys.platform == "win32" else ():
        if reason := windows.reason_to_skip(item.nodeid):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make millions of lasting objects, so the garbage collector is kept from them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(params=native.supported_kernels())
def kernels(request):
    """Runs a test once for each instruction set that this processor has."""
    before = native.selected_kernels()
    native.select_kernels(request.param)
    yield request.param
    native.select_kernels(before)


@pytest.fixture
def eight_bit_queries():
    """AVX2 without VNNI rounds a query to seven bits, with which `pack` gives up the fast engine
    for rows in very tight clumps. There, this runs the portable kernels."""
    before = native.selected_kernels()
    native.select_kernels("portable" if before == "avx2" else before)
    yield
    native.select_kernels(before)


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    from eigenpack._cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        ran = Ran(ended.value.code, *capsys.readouterr())
        assert bool(ran.code) == fails, ran.err
        return ran

    return run


@pytest.fixture(scope="session")
def sentence_model(tmp_path_factory):
    return samples.sentence_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no browser. Install Debian's chromium to test the pages.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def tabs(browser, tmp_path_factory):
    return Tabs(browser, tmp_path_factory.mktemp("pages"))


@pytest.fixture
def visit(tabs):
    """Opens a page. By the end of the test it must have logged no error and asked for nothing.
    A narrow one is a phone's, and takes touches."""
    from playwright.sync_api import expect

    def open_page(path, width=1200):
        page = tabs.show(path, width)
        expect(page.locator(".chart .plot-container")).to_have_count(page.locator(".chart").count())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("main b, main i, main u, main img:not(.thumbnail)").count() == 0
        return page

    tabs.faults.clear()
    yield open_page
    assert not tabs.faults
