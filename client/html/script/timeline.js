// The timeline: the stall thread by thread, any further threads, and the CPUs.
import { adjust, go, watch } from "./address.js";
import { chart } from "./chart.js";
import { button, fill, h, note, onKeys, section } from "./dom.js";
import { formatTime } from "./format.js";
import { followGestures } from "./gestures.js";
import { clamp, lengthOf, longestWithin } from "./ranges.js";
import { describeItem, selectedPanel } from "./selected.js";
import { threadLabel, timelineKey, timelineNotes } from "./timeline_key.js";
import { paintTimeline } from "./timeline_paint.js";
import { AXIS_BOTTOM, itemAt, layOut, OVERVIEW_HEIGHT, timeAt } from "./timeline_rows.js";
import {
  chosenAnswer,
  chosenRange,
  selectedStep,
  selecting,
  selection,
  shownThreads,
  TIMELINE_KEYS,
  toNearby,
  toRange,
  toStretch,
} from "./view.js";

/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./chart.js").Point} Point */

const POINTER_HELP = "Drag to pan. Pinch, or hold Ctrl and scroll, to zoom. ";
const KEYS_HELP =
  "Keys: \u2190 \u2192 pan, + \u2212 zoom, \u2191 \u2193 choose a row, " +
  "N and P the next and previous step, Enter zooms to it, Esc clears.";

class Timeline {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.roles = shownThreads(trace);
    this.layout = layOut(trace, this.roles, undefined, 0);
    this.isLaidOut = false;
    /** The row that the keyboard is in, which may be a CPU's. */
    this.rowIndex = -1;
    this.labels = h("div", "labels");
    this.labelled = "";
    this.chart = chart(
      `Timeline. ${KEYS_HELP}`,
      (pen) => this.paint(pen),
      (width) => this.heightFor(width),
      (point) => this.describe(point),
    );
    this.plot = h("div", "plot", this.chart.canvas, this.labels);
  }

  get range() {
    return chosenRange(this.trace);
  }

  /** @param {number} width */
  heightFor(width) {
    if (!this.isLaidOut || width !== this.layout.width) {
      this.layout = layOut(this.trace, this.roles, selection(this.trace).span, width);
      this.isLaidOut = true;
      this.labelled = "";
    }
    return this.layout.height;
  }

  /** @param {import("./chart.js").Pen} pen */
  paint(pen) {
    const { trace, layout, roles, range } = this,
      selected = selection(trace);
    paintTimeline({ pen, trace, layout, roles, range, selected, answer: chosenAnswer(trace) });

    // A row is named for what fills most of it, or for what is selected in it.
    const rows = layout.rows.filter(({ kind }) => kind === "thread");
    const names = rows.map(({ id, steps }) => {
      const shown = (id === selected.tid && selected.stretch) || range;
      return trace.who(id, (longestWithin(steps, shown) ?? shown).from_ns);
    });
    if (this.labelled === JSON.stringify(names)) return;
    this.labelled = JSON.stringify(names);
    fill(
      this.labels,
      rows.map((row, i) => threadLabel(trace, layout, row, names[i], roles.get(row.id) ?? "added")),
    );
  }

  /** @param {Point} point */
  describe(point) {
    const { trace, layout, range } = this,
      item = itemAt(layout, range, point);
    if (item) return describeItem(trace, item);
    const [from, to] = [point.x - 6, point.x + 6].map((x) => timeAt(layout, range, x));
    const firing = trace.block.firings.find(({ ts_ns }) => ts_ns >= from && ts_ns <= to);
    return firing && Math.abs(point.y - AXIS_BOTTOM) < 8
      ? [`The rule ${firing.rule} fired at ${trace.clock.format(firing.ts_ns)}`]
      : undefined;
  }

  /** @param {number} ns */
  pan(ns) {
    const { from_ns, to_ns } = this.range;
    adjust("move", toRange(this.trace, { from_ns: from_ns + ns, to_ns: to_ns + ns }));
  }

  /** @param {number} factor @param {number} [ns] What stays in its place. */
  zoom(factor, ns = this.focusNs()) {
    const { from_ns, to_ns } = this.range;
    adjust(
      "move",
      toRange(this.trace, {
        from_ns: ns - (ns - from_ns) * factor,
        to_ns: ns + (to_ns - ns) * factor,
      }),
    );
  }

  /** The middle of the selection if that is in sight, and else of the range. */
  focusNs() {
    const { range } = this,
      { from_ns, to_ns } = selection(this.trace).stretch ?? range;
    const middle = (from_ns + to_ns) / 2;
    return middle > range.from_ns && middle < range.to_ns
      ? middle
      : (range.from_ns + range.to_ns) / 2;
  }

  /** @param {Point} point */
  pick(point) {
    const { trace, layout, range } = this,
      item = itemAt(layout, range, point);
    this.rowIndex = layout.rows.findIndex(({ top, height }) => point.y <= top + height + 1);
    if (point.y <= OVERVIEW_HEIGHT + 4) {
      this.pan(timeAt(layout, trace.data, point.x) - (range.from_ns + range.to_ns) / 2);
    } else {
      go(item ? selecting(trace, item.tid, item) : { at: null, span: null });
    }
  }

  /** The index of the row that holds the selection, or -1. */
  selectedRow() {
    const { rows } = this.layout,
      { tid, stretch, span } = selection(this.trace);
    const last = rows[this.rowIndex];
    if (last?.kind === "cpu" && stretch && longestWithin(last.steps, stretch)?.tid === tid)
      return this.rowIndex;
    return rows.findIndex((row) =>
      span ? row.spans.includes(span) : row.kind === "thread" && row.id === tid,
    );
  }

  /** @param {number} index @returns {(import("./trace.js").Step | Span)[]} */
  itemsOf(index) {
    const row = this.layout.rows[index];
    return (row?.kind === "spans" ? row.spans : row?.steps) ?? [];
  }

  /**
   * Selects in the next row that has anything in sight.
   * @param {number} by
   */
  stepAcross(by) {
    const { trace, range } = this,
      near = selection(trace).stretch ?? range;
    for (let index = this.selectedRow() + by; this.layout.rows[index]; index += by) {
      const item =
        longestWithin(this.itemsOf(index), near) ?? longestWithin(this.itemsOf(index), range);
      if (item) {
        this.selectInRow(index, selecting(trace, item.tid, item));
        return;
      }
    }
  }

  /** @param {number} by */
  stepAlong(by) {
    const { trace } = this,
      index = Math.max(this.selectedRow(), 0),
      items = this.itemsOf(index);
    const { stretch } = selection(trace),
      now = longestWithin(items, stretch ?? this.range);
    const item =
      items[clamp(now ? items.indexOf(now) + (stretch ? by : 0) : 0, 0, items.length - 1)];
    if (item) this.selectInRow(index, toNearby(trace, item.tid, item));
  }

  /**
   * Selecting a run adds its thread's row above the CPUs'.
   * @param {number} index
   * @param {import("./address.js").Changes} changes
   */
  selectInRow(index, changes) {
    const fromEnd = this.layout.rows.length - index;
    adjust("select", changes);
    this.rowIndex = this.layout.rows.length - fromEnd;
  }

  zoomToSelection() {
    const { trace } = this,
      { tid, stretch, span } = selection(trace);
    const target = span ?? stretch ?? selectedStep(trace);
    if (target) go(toStretch(trace, tid, target));
  }

  listen() {
    const { canvas } = this.chart;
    followGestures(canvas, this.plot, {
      pan: (pixels) =>
        this.pan((-pixels * lengthOf(this.range)) / (this.layout.width - this.layout.left)),
      zoom: (x, factor) =>
        this.zoom(factor, timeAt(this.layout, this.range, Math.max(x, this.layout.left))),
      pick: (point) => this.pick(point),
    });
    canvas.addEventListener("dblclick", () => this.zoomToSelection());
    onKeys(canvas, {
      ArrowLeft: () => this.pan(-lengthOf(this.range) / 5),
      ArrowRight: () => this.pan(lengthOf(this.range) / 5),
      ArrowUp: () => this.stepAcross(-1),
      ArrowDown: () => this.stepAcross(1),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      n: () => this.stepAlong(1),
      p: () => this.stepAlong(-1),
      Enter: () => this.zoomToSelection(),
      Escape: () => go({ at: null, span: null }),
    });
  }
}

/** @param {Trace} trace */
export function timelineSection(trace) {
  const timeline = new Timeline(trace),
    key = h("div"),
    shown = h("span", { id: "shown", class: "quiet grow" });
  const toStall = button("The stall", () => go({ range: null }));
  const tools = h(
    "div",
    "tools",
    button("+", () => timeline.zoom(0.5), { "aria-label": "Zoom in" }),
    button("\u2212", () => timeline.zoom(2), { "aria-label": "Zoom out" }),
    toStall,
    button("Whole trace", () => go(toRange(trace, trace.data))),
  );
  const element = section(
    "timeline",
    "Timeline",
    [shown, tools],
    timeline.plot,
    key,
    selectedPanel(trace, (by) => timeline.stepAlong(by)),
    timelineNotes(trace),
    h("div", "help", note(POINTER_HELP, h("span", "keys", KEYS_HELP))),
  );

  timeline.listen();
  watch(
    element,
    TIMELINE_KEYS.filter((name) => name !== "range"),
    () => {
      timeline.roles = shownThreads(trace);
      timeline.isLaidOut = false;
      toStall.hidden = !chosenAnswer(trace).found;
      fill(key, timelineKey(trace, timeline.roles));
    },
  );
  watch(element, TIMELINE_KEYS, () => {
    const { range } = timeline;
    fill(
      shown,
      `${formatTime(Math.round(lengthOf(range)))} from ${trace.clock.format(range.from_ns)}`,
    );
    timeline.chart.draw();
  });
  return element;
}
