"""Showing pages in a browser, without compiling Plotly again for each one, which takes seconds.

A tab keeps a compiled script for as long as it has the same address and starts on the same line.
"""

PLOTLY, PLOTLY_LINE = b"<script>/**", 20_000


class Tabs:
    """One tab for a phone and one for a desktop. A page replaces the last one of its kind."""

    def __init__(self, browser, folder):
        self.browser, self.faults, self.tabs = browser, [], {}
        self.shown, self.blank = folder / "page.html", folder / "blank.html"
        self.blank.write_text("<!doctype html>")

    def show(self, path, width):
        before, mark, after = path.read_bytes().partition(PLOTLY)
        padding = b"\n" * (PLOTLY_LINE - before.count(b"\n")) if mark else b""
        self.shown.write_bytes(before + padding + mark + after)
        if (is_phone := width < 500) not in self.tabs:
            self.tabs[is_phone] = self.new_tab(is_phone)
        tab = self.tabs[is_phone]
        tab.goto(self.blank.as_uri())  # Otherwise the next step would restore the last one's forms.
        tab.mouse.move(0, 0)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(self.shown.as_uri())
        return tab

    def new_tab(self, is_phone):
        tab = self.browser.new_context(offline=True, has_touch=is_phone).new_page()
        own, note = (self.shown.as_uri(), self.blank.as_uri()), self.faults.append
        tab.on("console", lambda message: message.type == "error" and note(message.text))
        tab.on("pageerror", lambda error: note(error))
        tab.on("request", lambda request: request.url not in own and note(request.url))
        return tab
