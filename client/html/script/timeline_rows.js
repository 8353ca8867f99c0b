// Where the timeline's rows lie, and what is under a point.
import { firstAfter, lengthOf, longestWithin } from "./ranges.js";

/** @typedef {import("./trace.js").Step} Step */
/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./view.js").Role} Role */
/**
 * @typedef {object} Row
 * @property {"thread" | "spans" | "cpu"} kind
 * @property {number} id A tid, or a CPU.
 * @property {number} top
 * @property {number} height
 * @property {Step[]} steps
 * @property {Span[]} spans They do not overlap.
 */
/**
 * @typedef {object} Layout
 * @property {Row[]} rows
 * @property {boolean} isNarrow A thread's label stands above its row, not beside it.
 * @property {number} left
 * @property {number} width
 * @property {number} height
 */

export const OVERVIEW_HEIGHT = 14;
export const AXIS_BOTTOM = 40;
export const NARROW_LABEL_HEIGHT = 26;
const NARROW_BELOW = 640,
  LABELS_WIDTH = 230,
  SPAN_ROWS_MAX = 6;

/**
 * Puts each span in the first row that has room. Past the last row, only `wanted` gets one.
 * @param {Span[]} spans
 * @param {Span | undefined} wanted
 */
function nested(spans, wanted) {
  /** @type {Span[][]} */
  const rows = [];
  for (const span of spans) {
    const row = rows.find((each) => each[each.length - 1].to_ns <= span.from_ns);
    if (row) row.push(span);
    else if (rows.length < SPAN_ROWS_MAX || span === wanted) rows.push([span]);
  }
  return rows;
}

/**
 * @param {Trace} trace
 * @param {Map<number, Role>} threads
 * @param {Span | undefined} selectedSpan
 * @param {number} width
 * @returns {Layout}
 */
export function layOut(trace, threads, selectedSpan, width) {
  const isNarrow = width < NARROW_BELOW,
    { cpus } = trace.data;
  /** @type {Row[]} */
  const rows = [];
  let top = AXIS_BOTTOM + 4;
  /** @param {Pick<Row, "kind" | "id" | "height"> & Partial<Row>} row @param {number} space */
  function add(row, space) {
    rows.push({ top, steps: [], spans: [], ...row });
    top += row.height + space;
  }

  for (const id of threads.keys()) {
    top += isNarrow ? NARROW_LABEL_HEIGHT : 0;
    add({ kind: "thread", id, height: 28, steps: trace.stepsOf(id) }, 2);
    for (const spans of nested(trace.spans.get(id) ?? [], selectedSpan)) {
      add({ kind: "spans", id, height: 18, spans }, 2);
    }
    top += isNarrow ? 2 : 10;
  }
  top += 8;
  const height = cpus.length > 8 ? 12 : 22;
  for (const { cpu } of cpus)
    add({ kind: "cpu", id: cpu, height, steps: trace.runs.get(cpu) ?? [] }, 2);
  return { rows, isNarrow, left: isNarrow ? 0 : LABELS_WIDTH, width, height: top + 18 };
}

/** @param {Layout} layout @param {Stretch} range @param {number} x */
export function timeAt({ left, width }, range, x) {
  return range.from_ns + ((x - left) / (width - left)) * lengthOf(range);
}

/**
 * The step or the span at a point, or else the one that fills most of the pixels beside it.
 * @param {Layout} layout
 * @param {Stretch} range
 * @param {import("./chart.js").Point} point
 * @returns {Step | Span | undefined}
 */
export function itemAt(layout, range, { x, y }) {
  const row = layout.rows.find(({ top, height }) => y >= top - 1 && y <= top + height + 1);
  if (!row || x < layout.left) return undefined;
  /** @type {(Step | Span)[]} */
  const items = row.kind === "spans" ? row.spans : row.steps;
  const [from_ns, ns, to_ns] = [x - 4, x, x + 4].map((each) => timeAt(layout, range, each));
  const exact = items[firstAfter(items, ns)];
  return exact?.from_ns <= ns && lengthOf(exact) > (to_ns - from_ns) / 4
    ? exact
    : longestWithin(items, { from_ns, to_ns });
}
