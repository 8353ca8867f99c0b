"""How long the page of a full ring takes to write and to open, and how smoothly it pans."""

import statistics
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.bench_why import full_ring, timed
from lib.chromium import Browser

N_FRAMES = 120
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
# Scrolls sideways once in each frame, to and fro. Gives the milliseconds from each to the next.
PAN = f"""(async () => {{
  const canvas = document.querySelector("#timeline canvas"), times = [], shown = new Set();
  const frame = () => new Promise(requestAnimationFrame);
  canvas.scrollIntoView();
  await frame();
  for (let i = 0; i < {N_FRAMES}; i++) {{
    const began = performance.now();
    canvas.dispatchEvent(new WheelEvent("wheel", {{ deltaX: i % 20 < 10 ? -5 : 5 }}));
    await frame();
    times.push(performance.now() - began);
    shown.add(document.querySelector("#shown").textContent);
  }}
  if (shown.size < 5) throw new Error("the timeline did not move");
  return times;
}})()"""


def views(browser):
    """Addresses that show few steps and many."""
    length_ns, tids = browser.evaluate("""{
        const { timeline } = JSON.parse(document.querySelector("#trace-data").textContent);
        timeline.threads.sort((a, b) => b.steps.length - a.steps.length);
        [timeline.to_ns - timeline.from_ns, timeline.threads.map(({ tid }) => tid)]; }""")
    nearly_all = f"#range={length_ns // 20}_{length_ns}"
    return {"The stall": "", "95% of the trace": nearly_all,
            "The same, with the 16 threads of most steps":
                f"{nearly_all}&threads={'_'.join(map(str, tids[:16]))}"}


def open_seconds(browser, url):
    began = time.perf_counter()
    browser.visit(url)
    browser.evaluate(NEXT_FRAME)
    return time.perf_counter() - began


def browse(browser, page, n_runs):
    browser.emulate(1280, 800)
    browser.visit(page.as_uri())
    rows = []
    for label, address in views(browser).items():
        opens, frames = [], []
        for _ in range(n_runs):
            opens.append(open_seconds(browser, page.as_uri() + address))
            frames += browser.evaluate(PAN)
        assert not browser.reported("Runtime.exceptionThrown")
        rows.append([label, measure.spread(opens, 2), f"{statistics.median(frames):.1f}",
                     f"{statistics.quantiles(frames, n=20)[-1]:.1f}"])
    print(browser.call("Browser.getVersion")["product"], "without a GPU")
    measure.print_table(["View", "Seconds to open", "Median frame, ms", "95th percentile"], rows)


def main():
    options = measure.options(__doc__, runs=3, configure=lambda parser: parser.add_argument(
        "--trace", type=Path, help="use this trace, which must hold a stall, and record none"))
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name)
        trace = options.trace or full_ring(folder, 4 if options.quick else 64)
        page = folder / "page.html"
        seconds, peak_mb, answers = zip(*(timed("why", trace, "--html", page)
                                          for _ in range(options.runs)))
        assert answers[0]["found"], answers[0]["summary"]
        print(f"{trace.stat().st_size / 2**20:.1f} MiB, "
              f"{timed('info', trace)[2]['events'] / 1e6:.1f} M events. Its page has "
              f"{page.stat().st_size / 1e6:.1f} MB, and was written in "
              f"{measure.spread(seconds)} s with {measure.spread(peak_mb, 0)} MB.")
        browser = Browser(folder / "profile")
        try:
            browse(browser, page, options.runs)
        finally:
            browser.close()


if __name__ == "__main__":
    main()
