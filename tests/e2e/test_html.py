"""The page in a real browser: the ways from the answer to its evidence, and its controls."""

import re

import pytest

from lib import synthetic
from lib.page import CTRL, DESKTOP, PHONE, incident, one_line
from lib.paths import SOURCE
from lib.process import wait_for
from lib.stall_rows import lines, row, starved
from lib.synthetic import MS

FILE_LOCK, HOGS, TIERS = map(incident, ["file-lock-script", "cpu-both-taken",
                                        "awkward-three-tiers"])
SPANS = SOURCE / "tests/fixtures/release-0.1/spans.pftrace"
TIMELINE, HEAT, FLAME = "#timeline canvas", "#heat canvas", "#flame canvas"
UTC = {"env": {"TZ": "UTC"}}
# The middle of the timeline's first row, and of the flame graph's second, from their tops.
FIRST_ROW_Y, PROCESS_Y = 58, 30
both_sizes = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])


def assert_led_to(page, *texts):
    """The timeline is in sight, has the keyboard, and has selected what these describe."""
    assert page.is_in_sight(TIMELINE) and page.one(TIMELINE, "e === document.activeElement")
    for text in texts:
        assert text in page.text("#selected")


def lightness(colour):
    red, green, blue = ((c / 255) ** 2.2 for c in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def colours_in(style):
    return [list(map(int, rgb)) for rgb in re.findall(r"rgb\((\d+), (\d+), (\d+)\)", style)]


@both_sizes
def test_the_first_screen_tells_what_stalled_and_why(page, size):
    page.open("report", FILE_LOCK, size=size, **UTC)
    assert page.text("#headline") == ("postbox.service stalled for 2.54 s at 10:48:53, waiting for "
                                      "a file lock on /run/incidents/33/mailbox.")
    assert page.text(".blame").startswith("flock (tid 1583, rotate.service) held it")
    for part in "#headline", ".advice", "#findings a", *[TIMELINE] * (size == DESKTOP):
        assert page.is_in_sight(part), part
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    assert not any(page.all("button", "e.scrollWidth > e.clientWidth && e.textContent"))
    assert page.all(".label", "e.innerText.split(/\\s+/).join(' ')")[:2] == [
        "deliver 1575 postbox.service victim", "flock 1583 rotate.service culprit"]
    assert "locks_lock_inode_wait" in page.all("#chain li .frames li")


@both_sizes
def test_findings_threads_and_times_lead_to_the_timeline(page, size):
    page.open("why", FILE_LOCK, size=size, **UTC)
    page.click("#findings a =file-lock")
    assert_led_to(page, "deliver (tid 1575, postbox.service) was asleep in flock on "
                  "/run/incidents/33/mailbox for 2.45 s", "locks_lock_inode_wait")
    page.click("#selected a =flock (tid 1583")
    assert_led_to(page, "flock (tid 1583, rotate.service) was running")

    page.click("#findings summary")
    page.click("#findings a =cpu")
    assert_led_to(page, "was waiting for a CPU")
    page.click("#headline a =10:48:53")
    assert_led_to(page, "deliver (tid 1575, postbox.service), for 2.54 s from 10:48:53.")
    page.click("#chain h3 a =sleep")
    assert_led_to(page, "sleep (tid 1586", "clock_nanosleep")
    finding = page.text("#summary a =waiting for a CPU")
    page.click("#summary a =waiting for a CPU")
    assert_led_to(page, *re.match(r"(.*) spent (.*) waiting for a CPU, (.*)", finding).groups())


@both_sizes
def test_rows_and_cells_lead_to_the_timeline(page, size):
    page.open("why", HOGS, size=size)
    start, length, _, tid, *_ = page.all("#waits-table tbody tr:nth-child(3) td")
    page.click("#waits-table tbody tr:nth-child(3) td:nth-child(2)")
    assert_led_to(page, f"(tid {tid}", f"was waiting for a CPU for {length} from {start}")

    name, tid, *_ = page.all("#threads-table tbody tr:last-child td")
    page.click("#threads-table tbody tr:last-child a")
    assert_led_to(page, f"{name} (tid {tid}")
    assert f"{name} {tid}" in page.all(".label a")

    length, who = re.search(r"longest was (.*), of (.*)\.", page.text("#heat a")).groups()
    page.click(HEAT, *slowest_cell(page))
    assert_led_to(page, f"{who} was waiting for a CPU for {length}")

    headline = page.text("#headline")
    _, length, unit, *_ = page.all("#stalls-table tbody tr:nth-child(2) td")
    page.click("#stalls-table tbody tr:nth-child(2) a")
    assert page.text("#headline").startswith(f"{unit} stalled for {length}")
    assert page.is_in_sight("#headline") and unit in page.text(".label")
    page.click("#verdict a =Back to the first")
    assert page.text("#headline") == headline


def heat_cells(page):
    """Each cell's data, with the middle of where it is drawn."""
    heat = page.one("#trace-data", "JSON.parse(e.textContent).heat")
    box = page.box(HEAT)
    return [cell | {"at": (52 + (cell["column"] + 0.5) * (box["width"] - 52) / heat["columns"],
                           box["height"] - 22 - 9 * cell["row"] - 5)} for cell in heat["cells"]]


def slowest_cell(page):
    return max(heat_cells(page), key=lambda cell: cell["to_ns"] - cell["from_ns"])["at"]


@both_sizes
def test_a_span_is_found_on_the_timeline(page, size):
    page.open("report", SPANS, size=size, **UTC)
    page.click("#slowest-table tbody tr:nth-child(4) a")
    assert_led_to(page, "The span request (id worker-b.1) of worker-b (tid 258",
                  "took 60.0 ms from 09:37:36.924462", "--span worker-b.1")
    assert page.text("#shown").startswith("95.9 ms")
    page.click("#names-table a =query")
    assert_led_to(page, "The span query (id worker-b.0)", "took 53.7 ms")
    page.click("#summary a =The span deploy")
    assert_led_to(page, "The span deploy", "took 699 ms")


def test_a_link_and_back_restore_the_view(page):
    def view():
        return [page.text(part) for part in ("#headline", "#shown", "#selected", "#flame-label",
                                             "#threads-table", ".labels")]

    page.open("why", HOGS)
    views = []
    for place in (["#findings a"], ["#timeline button =Whole trace"], [FLAME, 20, PROCESS_Y],
                  ["#threads-table th button =Switches"], ["#threads-table tbody a"],
                  ["#stalls-table tbody tr:nth-child(2) a"]):
        views.append((page.address(), view()))
        page.click(*place)
        assert view() != views[-1][1]
    for address, shown in reversed(views):
        page.back()
        assert (page.address(), view()) == (address, shown)
    for address, shown in views[1:]:
        page.visit(address)
        assert view() == shown


def test_a_mangled_address_still_shows_the_answer(page):
    page.open("why", FILE_LOCK)
    headline = page.text("#headline")
    keys = "stall range threads at span cell graph frame find threads-sort threads-rows".split()
    for value in "-1", "9999999999999999_-5_0", "0_1", "1575_5_5", "__proto__", "%3Cb%3E%":
        page.visit("#" + "&".join(f"{key}={value}" for key in keys))
        assert page.text("#headline") == headline
        assert not re.search("NaN|undefined", page.text("main"))


def test_the_keyboard_alone_reaches_everything(page):
    page.open("why", TIERS)
    page.tab_to("#findings a")
    page.press("Enter")
    assert_led_to(page, "python3 (tid 702, app.service) was asleep in recvfrom")
    for keys, selected in ((["ArrowUp"], "nginx (tid 676, www.service) was asleep in epoll_wait"),
                           (["n"], "nginx (tid 676, www.service) was waiting for a CPU"),
                           (["p"], "for 2.53 s"), (["ArrowDown"] * 2, "postgres (tid 685")):
        page.press(*keys)
        assert selected in page.text("#selected")
    ranges = [page.text("#shown")]
    for key in "Enter", "+", "ArrowRight", "-", "ArrowRight":
        page.press(key)
        ranges.append(page.text("#shown"))
    assert len(set(ranges)) == len(ranges)
    page.press("Escape")
    assert page.text("#selected").startswith("Select a step")

    page.tab_to(HEAT)
    slowest = page.text("#heat a")
    page.press("ArrowLeft", "ArrowDown")
    assert page.text("#heat a") != slowest
    length, who = re.search(r"longest was (.*), of (.*)\.", page.text("#heat a")).groups()
    page.press("Enter")
    assert_led_to(page, f"{who} was waiting for a CPU for {length}")

    page.tab_to(FLAME)
    page.press("ArrowDown", "Enter")
    assert page.text("#flame-label").startswith("Zoomed in on postgres")
    page.press("Escape")
    assert page.text("#flame-label").startswith("all")
    page.tab_to("#threads-table input")
    page.press(*"nginx")
    assert page.all("#threads-table tbody a") == ["nginx"]
    page.tab_to("#threads-table tbody a")
    page.press("Enter")
    assert_led_to(page, "nginx (tid 676")


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(page):
    page.open("why", FILE_LOCK)
    shown = page.text("#shown")
    page.wheel(TIMELINE, down=120)
    wait_for(lambda: page.evaluate("scrollY") == 120, "the page to scroll")
    assert page.text("#shown") == shown and shown.startswith("3.15 s")
    page.wheel(TIMELINE, down=-250, modifiers=CTRL)
    zoomed = page.wait_for_change("#shown", shown)
    assert zoomed.startswith("1.58 s") and page.evaluate("scrollY") == 120
    page.drag(TIMELINE, right=-100)
    assert page.text("#shown").startswith("1.58 s") and page.text("#shown") > zoomed
    page.back()
    assert page.text("#shown") == shown


def test_fingers_pinch_pan_pick_and_scroll(page):
    page.open("why", FILE_LOCK, size=PHONE)
    page.click(TIMELINE, 150, FIRST_ROW_Y + 26)
    assert "deliver (tid 1575, postbox.service) was asleep in flock" in page.text("#selected")
    shown, middle = page.text("#shown"), page.point(TIMELINE)
    page.touch(*([middle | {"x": middle["x"] + side * apart} for side in (-1, 1)]
                 for apart in (40, 60, 80)))
    wait_for(lambda: page.text("#shown").startswith("1.58 s"), f"{shown} to be halved")
    zoomed = page.text("#shown")
    page.drag(TIMELINE, right=-100)
    assert page.wait_for_change("#shown", zoomed) > zoomed
    top = page.evaluate("scrollY")
    page.drag(TIMELINE, down=-150)
    wait_for(lambda: page.evaluate("scrollY") > top, "the page to scroll")


def test_a_tool_tip_goes_when_what_it_describes_moves(page):
    page.open("why", FILE_LOCK)
    for place, words, move in (
            ((TIMELINE, 700, FIRST_ROW_Y), "for 2.45 s", lambda: page.press("+")),
            ((TIMELINE, 700, FIRST_ROW_Y), "for 2.45 s", page.back),
            ((TIMELINE, 700, FIRST_ROW_Y), "asleep in flock",
             lambda: page.wheel(TIMELINE, 700, FIRST_ROW_Y, down=-100, modifiers=CTRL)),
            ((FLAME, 20, PROCESS_Y), "samples", lambda: page.click(FLAME, 20, PROCESS_Y))):
        page.one(TIMELINE, "e.focus({ preventScroll: true })")
        page.hover(place[0], 1, 1)
        page.hover(*place)
        wait_for(lambda: page.all(f"#tip:not([hidden]) ={words}"), "the tip")
        move()
        wait_for(lambda: page.one("#tip", "e.hidden"), "the tip to go")


@both_sizes
def test_the_flame_graphs_label_follows_zoom_search_and_back(page, size):
    page.open("why", TIERS, size=size)
    assert page.text("#flame-label") == "all: 68 samples, 100.0%. "
    page.click(FLAME, 20, PROCESS_Y)
    assert page.text("#flame-label").startswith("Zoomed in on postgres: 49 samples, 72.1%.")
    page.back()
    assert page.text("#flame-label") == "all: 68 samples, 100.0%. "
    page.click("#flame input")
    page.press(*"POSTGRES")
    assert "72.1% matched" in page.text("#flame-label")
    page.click(FLAME, 20, PROCESS_Y)
    page.click("#flame-label a")
    assert_led_to(page, "postgres (tid 685")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_heat_maps_key_has_the_colours_of_its_cells(page, theme):
    page.open("why", TIERS, theme=theme)
    cells = sorted(heat_cells(page), key=lambda cell: cell["waits"])
    assert page.text("#heat .key") == f"1{cells[-1]['waits']} waits in a cell"
    ramp = page.one("#heat .ramp", "getComputedStyle(e).backgroundImage")
    assert "to right" in ramp
    few, many = colours_in(ramp)
    assert [page.colour(HEAT, *cell["at"]) for cell in (cells[0], cells[-1])] == [few, many]
    [card] = colours_in(page.one("#heat", "getComputedStyle(e).backgroundColor"))
    assert abs(lightness(many) - lightness(card)) > abs(lightness(few) - lightness(card))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_victim_and_culprit_differ_without_hue(page, tmp_path, theme):
    """On the CPU's row, the victim runs for the first second, and the culprit for the next two."""
    machine = starved(["api"], [], 0)
    machine.run(0, 0, "api")
    machine.run(1000, 0, "hog", leaving=0)
    machine.run(3000, 0, "api")
    machine.run(3001, 0, None)
    page.open("why", machine.save(tmp_path / "t"), "--at", "+2s", "--comm", "api", theme=theme)
    assert page.all(".label .badge") == ["victim", "culprit"]
    page.click("#timeline button =Whole trace")
    box = page.box(TIMELINE)
    victim, culprit = ({tuple(page.colour(TIMELINE, x, box["height"] - 24))
                        for x in range(left, left + 8)} for left in (400, 1000))
    assert len(victim) == 1 and len(culprit) > 1, "only the culprit is striped"
    darker, lighter = sorted(min(map(lightness, each)) + 0.05 for each in (victim, culprit))
    assert lighter / darker >= 3
    [key] = colours_in(page.one(".swatch.victim", "getComputedStyle(e).backgroundColor"))
    assert victim == {tuple(key)}


@both_sizes
def test_a_rate_of_diff_leads_to_its_side(page, size):
    page.open("diff", f"{FILE_LOCK}@..+1s", f"{FILE_LOCK}@+1s..", size=size)
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    assert "waiting for a file lock" in page.text("#headline")
    change = "#changes-table tbody tr =postbox.serviceasleepfile-lock"
    page.click(change, 20, 10)
    assert_led_to(page, "deliver (tid 1575")
    page.click("#side a =good")
    assert page.all("#side [aria-current=true]") == ["The good side"]
    assert "1 s from" in page.text("#scope")
    page.back()
    assert page.all("#side [aria-current=true]") == ["The bad side"]


@both_sizes
def test_the_page_of_a_log_narrows_to_a_group_and_shows_a_row(page, tmp_path, size):
    pod = {"pod": "web-1", "namespace": "shop", "container": "app", "mechanism": "cpu",
           "host": "beta", "trace": "flight/it's"}
    (tmp_path / "log").write_bytes(lines(*(row(n) for n in range(30)), row(40, **pod)))
    page.open("stalls", "log", "--by", "pod", size=size, **UTC)
    assert page.text("h1") == "31 stalls on 2 hosts"
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    page.click("#totals-table a =shop/web-1")
    assert [cells[:4] for cells in page.rows("stalls")] == [
        ["2026-03-01 03:00:40", "beta", "500 ms", "shop/web-1/app"]]
    page.click("#stalls-table tbody a")
    assert page.text("#selected code") == (
        "tracectl why 'flight/it'\\''s' --tid 7 --at 2026-03-01T03:00:40.250Z --html stall.html")
    page.back()
    page.back()
    assert len(page.rows("stalls")) == 31


def test_an_oom_kill_has_no_length(page, tmp_path):
    kill = row(1, duration_ns=0, killed=True, summary="killed when the host ran out of memory")
    (tmp_path / "log").write_bytes(lines(row(0), kill))
    page.open("stalls", "log", **UTC)
    assert [cells[2] for cells in page.rows("stalls")] == ["-", "500 ms"]
    page.click("#stalls-table tbody a")
    assert "killed when" in page.text("#selected") and "stalled" not in page.text("#selected")


HOG = "</script><b>x"
NAMES = [HOG, "<svg onload=f>", "<!--<script>", "\"'&amp;`${f()}", "__proto__", "a\tb\n\033\u202e",
         '"to_ns":1', b"fourteen-bytes\xc3"]
SHOWN_NAMES = NAMES[:5] + ["a\\tb\\n\\x1b\\u202e", NAMES[6], "fourteen-bytes\ufffd"]


@pytest.fixture
def awkward(tmp_path):
    """On CPU 0 the hog holds up the victim from 100 to 900 ms. The rest take turns on CPU 1."""
    trace = synthetic.Trace(host="<img src=//x>", firings=[(500 * MS, "<b>rule")])
    for tid, name in enumerate(NAMES, 100):
        trace.task(tid, name, cgroup="/system.slice/<b>.service")
    trace.switch(0, 0, 101, NAMES[1])
    trace.switch(100 * MS, 0, 100, HOG, state=0)
    trace.switch(900 * MS, 0, 101, NAMES[1])
    trace.event(901 * MS, 0, 101, "sched/sched_waking", HOG, 100, 120, 0)
    for n in range(101):
        trace.switch(n * 10 * MS, 1, 102 + n % 6, NAMES[2 + n % 6], state=0)
    trace.span(101, 50 * MS, 950 * MS, "<img src=//y>", "shop")
    return trace.save(tmp_path / "t")


def test_traced_text_stays_text(page, awkward):
    page.open("report", awkward, **UTC)
    assert page.evaluate("document.title").startswith("Trace of <img src=//x>, 2026-01-02 03:02:10")
    assert f"held by {HOG} (tid 100, <b>.service)" in one_line(page.text("#verdict"))
    assert sorted(cells[0] for cells in page.rows("threads")) == sorted(SHOWN_NAMES)
    for name in SHOWN_NAMES:
        page.click(f"#threads-table tbody a ={name}")
        assert_led_to(page, f"{name} (tid")
    page.click("#slowest-table tbody a")
    assert_led_to(page, "The span <img src=//y>")
    page.hover(TIMELINE, 700, FIRST_ROW_Y)
    assert page.text("#tip").startswith(f"{NAMES[1]} (tid 101, <b>.service)")

    page.open("diff", f"{awkward}@..+100ms", awkward, "--by", "thread")
    assert HOG in page.all("#changes-table td")
    page.open("stalls", awkward, "--by", "host")
    page.click("#stalls-table tbody a")
    assert page.text("h1") == "1 stall on <img src=//x>" and HOG in page.text("#selected")


@pytest.mark.parametrize("arguments, words", [
    (["stalls", "t", "--follow", "--html", "p"], "--html or --follow"),
    (["stalls", "--host", "db3", "--html", "p"], "--html - >p"),
    (["diff", "a", "b", "--host", "db3", "--html", "p"], "--html - >p"),
])
def test_a_page_that_cannot_be_written_is_refused(tracectl, arguments, words):
    result = tracectl(*arguments, check=False)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize("command", [["why"], ["stalls"], ["stalls", HOGS], ["diff", HOGS]])
def test_the_page_comes_beside_the_usual_output_or_in_its_place(tracectl, tmp_path, command):
    plain = tracectl(*command, FILE_LOCK).stdout
    assert tracectl(*command, FILE_LOCK, "--html", "page").stdout == plain
    assert tracectl(*command, FILE_LOCK, "--html", "-").stdout == (tmp_path / "page").read_text()
    assert (tmp_path / "page").stat().st_mode & 0o777 == 0o600
