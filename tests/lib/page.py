"""The page of --html, used as a person would: with a mouse, a finger or keys."""

import json
import re

from .paths import SOURCE
from .process import wait_for

DESKTOP, PHONE = (1280, 800), (390, 844)
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}
CTRL = 2
# The reader's zone is never the writer's.
READERS_ZONE = "America/St_Johns"


def incident(name):
    """A stall that was staged in a guest, and recorded by the shipped session."""
    return SOURCE / "tests/incidents/fixtures/6.12" / name / "at-once.pftrace"


def one_line(text):
    return " ".join(text.split())


def text_table(output, title=None):
    """The rows of the command line's table under that title, or of its first, as lists of cells."""
    part = output.split(title + "\n")[1] if title else output
    return [re.split(r" {2,}", line.strip()) for line in part.split("\n\n")[0].splitlines()[1:]]


class Page:
    """A selector may end in `=TEXT` after a space, for the first match that contains that text."""

    def __init__(self, browser, tracectl):
        self.browser, self.tracectl, self.evaluate = browser, tracectl, browser.evaluate
        self.path, self.is_phone = None, False
        browser.call("Emulation.setTimezoneOverride", timezoneId=READERS_ZONE)

    def open(self, *command, size=DESKTOP, theme="light", **options):
        """Runs tracectl with --html, opens the page, and returns what the command printed."""
        path = self.tracectl.cwd / "page.html"
        output = self.tracectl(*command, "--html", path, **options).stdout
        self.is_phone = size == PHONE
        self.browser.emulate(*size, self.is_phone, theme)
        self.visit("", path)
        return output

    def visit(self, fragment, path=None):
        """Follows a link to the page in a new document."""
        self.assert_inert()
        self.path = path or self.path
        self.browser.visit(self.path.as_uri() + fragment)

    def assert_inert(self):
        if not self.path:
            return
        assert self.evaluate("""document.querySelectorAll(
            'b, svg, img, iframe, script:not([type="application/json"])').length""") == 1
        for complaint in "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded":
            assert not self.browser.reported(complaint)
        requests = self.browser.reported("Network.requestWillBeSent")
        assert {each["request"]["url"] for each in requests
                if not each["request"]["url"].startswith("data:")} == {self.path.as_uri()}

    def all(self, selector, of="e.textContent"):
        """An expression in `e`, for each element that matches."""
        return self.evaluate(f"{self._matches(selector)}.map(e => {of})")

    def one(self, selector, of):
        return self.evaluate(f"(e => {of})({self._matches(selector)}[0])")

    @staticmethod
    def _matches(selector):
        css, _, text = selector.partition(" =")
        return (f"[...document.querySelectorAll({json.dumps(css)})]"
                f".filter(e => e.textContent.includes({json.dumps(text)}))")

    def text(self, selector):
        return self.one(selector, "e.textContent")

    def box(self, selector):
        return self.one(selector, "e.getBoundingClientRect().toJSON()")

    def is_in_sight(self, selector):
        return self.one(selector, """(box => box.height > 0 && box.top >= 0
            && box.bottom <= innerHeight)(e.getBoundingClientRect())""")

    def rows(self, name):
        """All the rows of a table, as lists of cells."""
        more = f"#{name}-table button:enabled =Show more"
        while self.all(more):
            self.click(more)
        return self.all(f"#{name}-table tbody tr", "[...e.cells].map(cell => cell.textContent)")

    def colour(self, selector, x, y):
        """The red, green and blue of a canvas's pixel, read from a copy lest Chromium complain."""
        return self.one(selector, f"""{{
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(e, {-round(x)}, {-round(y)});
            return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)]; }}""")

    def settle(self):
        """Waits until what was scrolled or laid out has been drawn."""
        self.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")

    def point(self, selector, x=None, y=None):
        """Brings an element into sight. Gives its middle, or a point so far from its corner."""
        if self.one(selector, """{ const top = scrollY;
                e.scrollIntoView({ block: "nearest" }); return top !== scrollY; }"""):
            self.settle()
        box = self.one(selector, "e.getClientRects()[0].toJSON()")
        return {"x": box["x"] + (box["width"] / 2 if x is None else x),
                "y": box["y"] + (box["height"] / 2 if y is None else y)}

    def mouse(self, kind, point, **params):
        self.browser.call("Input.dispatchMouseEvent", type=kind, **point, **params)

    def hover(self, *place):
        self.mouse("mouseMoved", self.point(*place))

    def wheel(self, *place, down, modifiers=0):
        self.mouse("mouseWheel", self.point(*place), deltaX=0, deltaY=down, modifiers=modifiers)

    def touch(self, *moments):
        """Each moment is the list of where the fingers are."""
        kinds = ["touchStart"] + ["touchMove"] * (len(moments) - 1) + ["touchEnd"]
        for kind, points in zip(kinds, [*moments, []]):
            self.browser.call("Input.dispatchTouchEvent", type=kind, touchPoints=[
                point | {"id": finger} for finger, point in enumerate(points)])

    def click(self, *place):
        point = self.point(*place)
        self.evaluate("""void (window.clicked = new Promise(
            done => addEventListener("click", done, { once: true, capture: true })))""")
        if self.is_phone:
            self.touch([point])
        else:
            for kind in "mousePressed", "mouseReleased":
                self.mouse(kind, point, button="left", clickCount=1)
        self.evaluate("clicked.then(() => true)")

    def drag(self, selector, right=0, down=0):
        start = self.point(selector)
        path = [{"x": start["x"] + right * n / 4, "y": start["y"] + down * n / 4} for n in range(5)]
        if self.is_phone:
            self.touch(*([point] for point in path))
            return
        self.mouse("mousePressed", start, button="left", clickCount=1)
        for point in path:
            self.mouse("mouseMoved", point, button="left", buttons=1)
        self.mouse("mouseReleased", path[-1], button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            for kind in "keyDown", "keyUp":
                self.browser.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                                  windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def tab_to(self, selector):
        for _ in self.all("a, button, input, select, canvas, summary", "0"):
            if self.one(selector, "e === document.activeElement"):
                return
            self.press("Tab")
        raise AssertionError(f"the Tab key does not reach {selector}")

    def back(self):
        self.evaluate("""new Promise(done => {
            addEventListener("popstate", () => done(), { once: true }); history.back(); })""")

    def address(self):
        return self.evaluate("location.hash")

    def wait_for_change(self, selector, before):
        wait_for(lambda: self.text(selector) != before, f"{selector} to change")
        return self.text(selector)
