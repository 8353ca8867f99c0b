// The page of `diff`: the changes, and under them the trace of the `side` that is chosen.
import { chosen, watch } from "./address.js";
import { readTraceBlock } from "./blocks.js";
import { fill, h, note, section } from "./dom.js";
import { capitalized, fixed, formatCount, formatTime } from "./format.js";
import { header } from "./header.js";
import { link } from "./link.js";
import { lengthOf } from "./ranges.js";
import { table } from "./table.js";
import { Trace } from "./trace.js";
import { tracePage, traceTitle } from "./trace_page.js";
import { toGroupInScope } from "./view.js";

/** @typedef {"good" | "bad"} Side */
/** @typedef {Record<Side, Trace>} Traces */

// In seconds a second, as in changes.c.
const NOTABLE_RATE = 0.001;
/** @type {Side[]} */
const SIDES = ["good", "bad"];
const TITLES = { good: "Good", bad: "Bad" };
// What was chosen on one side means nothing on the other.
const FRESH = {
  stall: null,
  range: null,
  threads: null,
  at: null,
  span: null,
  cell: null,
  frame: null,
};

/** @param {number} rate */
const formatRate = (rate) => fixed(1000 * rate, 1);

/**
 * The threads that a row adds up.
 * @param {Change} change
 * @returns {Partial<Who>}
 */
function groupOf(change) {
  return Object.fromEntries(
    Object.entries(change).filter(([key]) => ["unit", "container", "pod", "comm"].includes(key)),
  );
}

/**
 * @param {Traces} traces
 * @param {Side} side
 * @param {Change} change
 * @param {string} text
 * @param {string} by
 */
function sideLink(traces, side, change, text, by) {
  if (side === "good" ? change.new : change.gone) return text;
  return link(
    () => ({ ...FRESH, side, ...toGroupInScope(traces[side], groupOf(change), by === "process") }),
    text,
  );
}

/** @param {Change} change @param {number} largest */
function changeBar({ change }, largest) {
  const bar = h("i", change > 0 ? "more" : "less");
  bar.style.width = `${(50 * Math.abs(change)) / largest}%`;
  return h("span", "delta", bar);
}

/** @param {DiffBlock} block @param {Traces} traces */
function changesSection({ by, changes, notes, rows_max }, traces) {
  const notable = changes.filter(({ change }) => Math.abs(change) >= NOTABLE_RATE);
  /** @param {Change} row */
  const labelOf = (row) => row.unit ?? row.container ?? row.pod ?? "-";
  /** @type {import("./table.js").Column<Change>[]} */
  const columns = [
    {
      title: by === "container" || by === "pod" ? capitalized(by) : "Unit",
      value: labelOf,
      show: (row) => sideLink(traces, row.gone ? "good" : "bad", row, labelOf(row), by),
    },
    { title: by === "thread" ? "Thread" : "Process", value: (row) => row.comm },
    { title: "State", value: (row) => row.state },
    { title: "Mechanism", value: (row) => row.mechanism },
    ...SIDES.map((side) => ({
      title: TITLES[side],
      kind: /** @type {const} */ ("number"),
      value: (/** @type {Change} */ row) => row[`${side}_rate`],
      show: (/** @type {Change} */ row) =>
        sideLink(traces, side, row, formatRate(row[`${side}_rate`]), by),
    })),
    {
      title: "Change",
      kind: "number",
      value: (row) => row.change,
      show: (row) => [
        `${row.change > 0 ? "+" : ""}${formatRate(row.change)}`,
        changeBar(row, Math.abs(notable[0].change)),
      ],
    },
    { title: "New or gone", value: (row) => (row.new && "new") || (row.gone && "gone") || "" },
  ];
  return section(
    "changes",
    "Changes",
    [h("span", "quiet", "Milliseconds in each second, added up over threads.")],
    notable.length
      ? table("changes", "change", notable, columns)
      : h("p", "", "Nothing changed by as much as 1 ms a second."),
    notable.length > 0 &&
      note(
        "Changes of less than 1 ms a second are left out. A rate leads to its threads on that side's timeline.",
      ),
    notable.length === rows_max &&
      note(`The page holds only the ${formatCount(rows_max)} largest changes.`),
    notes.map((text) => note(text)),
  );
}

/** @param {DiffBlock} block */
export function diffPage(block) {
  const traces = { good: new Trace(readTraceBlock("good")), bad: new Trace(readTraceBlock("bad")) };
  const tabs = SIDES.map((side) => link(() => ({ ...FRESH, side }), `The ${side} side`, "side"));
  const shown = h("div", "stack-of-sections");
  const ranges = SIDES.map((side) => {
    const { block: range, clock } = traces[side];
    return h(
      "p",
      "",
      h("strong", "", `${TITLES[side]}: `),
      `${formatTime(lengthOf(range) + 1)} from ${clock.format(range.from_ns)} on ${range.host || "an unknown host"}`,
    );
  });
  watch(shown, ["side"], () => {
    const side = chosen("side") === "good" ? "good" : "bad",
      { preface, sections } = tracePage(traces[side]);
    tabs.forEach((tab, i) => tab.setAttribute("aria-current", String(SIDES[i] === side)));
    fill(shown, h("div", "preface", h("h2", "", traceTitle(traces[side])), preface), sections);
  });
  return [
    header("What changed", h("div", { id: "sides" }, ranges)),
    changesSection(block, traces),
    h("nav", { id: "side", class: "tabs", tabindex: "-1", "aria-label": "Side" }, tabs),
    shown,
  ];
}
