"""The page of `report --html`, in a real browser, with thread names that try to escape."""

import pytest

from lib import synthetic
from lib.chromium import Browser
from lib.process import wait_for
from lib.synthetic import MS

HOG = "</script><b>x"
NAMES = [HOG, "<svg onload=f>", "<!--<script>", "\"'&amp;`${f()}", "__proto__", "a\tb\n\033\u202e",
         b"fourteen-bytes\xc3"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


def assert_inert(browser, page):
    assert not browser.reported("Runtime.exceptionThrown")
    assert not browser.reported("Log.entryAdded")
    assert [request["request"]["url"] for request in browser.reported("Network.requestWillBeSent")
            if not request["request"]["url"].startswith("data:")] == [page.as_uri()]
    assert browser.evaluate("document.querySelectorAll('b, svg, img, script').length") == 2


@pytest.fixture
def page(tmp_path, tracectl, browser):
    """On CPU 0 the hog holds up the victim from 100 to 900 ms. The rest take turns on CPU 1."""
    trace = synthetic.Trace(host="<img src=//x>")
    for tid, name in enumerate(NAMES, 100):
        trace.task(tid, name, cgroup="/system.slice/<b>.service")
    trace.switch(0, 0, 101, NAMES[1])
    trace.switch(100 * MS, 0, 100, HOG, state=0)
    trace.switch(900 * MS, 0, 101, NAMES[1])
    for n in range(101):
        trace.switch(n * 10 * MS, 1, 102 + n % 5, NAMES[2 + n % 5], state=0)
    tracectl("report", trace.save(tmp_path / "t"), "--html", "page.html", env={"TZ": "UTC"})

    browser.open(tmp_path / "page.html")
    yield browser
    assert_inert(browser, tmp_path / "page.html")


def test_hostile_names_are_shown_as_text(page):
    assert page.evaluate("document.title").startswith("Trace of <img src=//x>, 2026-01-02 03:02:10")
    assert f"{NAMES[1]} (tid 101, <b>.service) spent 800 ms" in page.text("#findings")
    assert f"held by {HOG} (tid 100" in page.text("#why")
    shown = page.evaluate("[...document.querySelectorAll('td:first-child')].map(c => c.innerText)")
    assert sorted(shown) == sorted(
        NAMES[:5] + ["a\\x09b\\x0a\\x1b\\u202e", "fourteen-bytes\ufffd"])


def test_the_timeline_zooms_and_describes_a_run(page):
    assert page.text("#timeline-view") == "1 s from 03:02:10.000000"
    page.mouse("mouseMoved", "#timeline", 0.5, 35)
    assert page.text("#tip") == (f"{HOG} (tid 100, pid 100)\n<b>.service\n"
                                 "800 ms from 03:02:10.100000")
    page.click("#zoom-in")
    assert page.text("#timeline-view") == "500 ms from 03:02:10.250000"
    page.mouse("mouseWheel", "#timeline", deltaX=0, deltaY=-100)
    wait_for(lambda: page.text("#timeline-view").startswith("385 ms"), "the wheel to zoom")
    page.click("#zoom-all")
    assert page.text("#timeline-view").startswith("1 s")


def test_the_heat_map_holds_each_wait_and_leads_to_the_timeline(page):
    # The 800 ms wait is in the top row but one, and in the twelfth of 120 columns.
    width = page.evaluate("document.querySelector('#heat').clientWidth")
    place = "#heat", (56 + (width - 56) * 11.5 / 120) / width, 18
    page.mouse("mouseMoved", *place)
    assert page.text("#tip").startswith("1 wait of 524 ms to 1.05 s")
    assert page.evaluate("data.heat.flat().reduce((a, b) => a + b)") == 100
    page.click("#zoom-in")
    page.click(*place)
    assert page.text("#timeline-view").startswith("1 s")


def test_the_flame_graph_searches_and_zooms(page):
    page.click("#flame-search")
    page.call("Input.insertText", text="</SCRIPT")
    assert page.text("#flame-matched") == "40.0% matched"
    page.click("#flame", 0.1, 45)
    page.mouse("mouseMoved", "#flame", 0.95, 45)
    assert page.text("#tip") == f"{HOG}\n800 ms, 40.0%"


def test_an_empty_trace_gives_a_working_page(tmp_path, tracectl, browser):
    tracectl("report", synthetic.Trace().save(tmp_path / "t"), "--html", "page.html")
    browser.open(tmp_path / "page.html")
    assert "0 events" in browser.text("#about")
    assert_inert(browser, tmp_path / "page.html")
