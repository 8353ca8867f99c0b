// Draws the timeline. A step that is wide enough is a box. Narrower ones share a column of
// pixels, in which each has the height of its part of the time.
import { colour, drawLabel, drawOutline, drawTicks } from "./chart.js";
import { clamp, lengthOf, overlaps, within } from "./ranges.js";
import { AXIS_BOTTOM, OVERVIEW_HEIGHT } from "./timeline_rows.js";
import { ASLEEP } from "./trace.js";
import { doing, howLong, STATES } from "./words.js";

/** @typedef {import("./trace.js").Step} Step */
/** @typedef {import("./timeline_rows.js").Row} Row */
/**
 * @typedef {object} Scene
 * @property {import("./chart.js").Pen} pen
 * @property {import("./trace.js").Trace} trace
 * @property {import("./timeline_rows.js").Layout} layout
 * @property {Map<number, import("./view.js").Role>} roles
 * @property {Stretch} range
 * @property {Answer} answer
 * @property {ReturnType<import("./view.js").selection>} selected
 */

const COLUMN_PX = 2,
  ARROW_LEAST_PX = 10;
const STATE_STYLES = STATES.map(({ style }) => style);
const CPU_STYLES = ["victim", "culprit", "chain", "rival", "added", "other", "summed"];
const OTHER = CPU_STYLES.indexOf("other"),
  SUMMED_RUNS = CPU_STYLES.indexOf("summed");
// These differ by more than their colour.
const STRIPED = ["culprit", "waiting", "gap"];

/** @type {Map<string, CanvasPattern | string>} */
const paints = new Map();

/** @param {string} background */
function stripedTile(background) {
  const tile = Object.assign(document.createElement("canvas"), { width: 8, height: 8 });
  const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.fillStyle = background;
  pen.fillRect(0, 0, 8, 8);
  pen.fillStyle = colour("stripe");
  for (let i = 0; i < 16; i++) pen.fillRect(((i % 8) + (i >> 3)) % 8, 7 - (i % 8), 1, 1);
  return tile;
}

/** @param {Scene} scene @param {string} style */
function paintOf({ pen }, style) {
  const plain = colour(style);
  if (!STRIPED.includes(style)) return plain;
  if (!paints.has(plain))
    paints.set(plain, pen.createPattern(stripedTile(plain), "repeat") ?? plain);
  return paints.get(plain) ?? plain;
}

/** @param {Scene} scene @param {number} ns */
function xOf({ layout: { left, width }, range }, ns) {
  return clamp(left + ((ns - range.from_ns) / lengthOf(range)) * (width - left), left, width);
}

/** @param {Scene} scene @param {Stretch} stretch @param {{ top: number, height: number }} row */
function boxOf(scene, stretch, { top, height }) {
  const x = xOf(scene, stretch.from_ns);
  return { x, y: top, width: Math.max(xOf(scene, stretch.to_ns) - x, 1), height };
}

/**
 * @param {Scene} scene
 * @param {ReturnType<boxOf>} box
 * @param {string} style
 * @param {() => string} label
 */
function drawBox(scene, { x, y, width, height }, style, label) {
  const { pen } = scene;
  pen.fillStyle = paintOf(scene, style);
  pen.fillRect(x, y, width > 5 ? width - 1 : width, height);
  if (width < 30 || height < 14) return;
  pen.fillStyle = colour(`on-${style}`);
  drawLabel(pen, label(), { x, y: y + height / 2 }, width);
}

/** How much of each column of a row has each style. */
class Columns {
  /** @param {Scene} scene @param {string[]} styles */
  constructor(scene, styles) {
    this.scene = scene;
    this.styles = styles;
    this.length = Math.ceil((scene.layout.width - scene.layout.left) / COLUMN_PX) + 1;
    this.shares = styles.map(() => new Float32Array(this.length));
  }

  /** @param {Stretch} stretch @param {number} style @param {number} share */
  add(stretch, style, share) {
    const { scene } = this;
    const from = (xOf(scene, stretch.from_ns) - scene.layout.left) / COLUMN_PX;
    const to = (xOf(scene, stretch.to_ns) - scene.layout.left) / COLUMN_PX;
    for (let i = Math.floor(from); i < to; i++) {
      this.shares[style][i] += share * (Math.min(to, i + 1) - Math.max(from, i));
    }
  }

  /**
   * Neighbours that look alike are drawn as one.
   * @param {Row} row
   */
  draw({ top, height }) {
    const { pen, layout } = this.scene,
      filled = new Uint8Array(this.length);
    this.shares.forEach((shares, style) => {
      pen.fillStyle = paintOf(this.scene, this.styles[style]);
      let start = 0,
        base = 0,
        tall = 0;
      for (let i = 0; i < this.length; i++) {
        const own = Math.min(Math.ceil(shares[i] * height - 0.05), height - filled[i]);
        if (own !== tall || filled[i] !== base || i === this.length - 1) {
          const x = layout.left + start * COLUMN_PX;
          if (tall) pen.fillRect(x, top + height - base - tall, (i - start) * COLUMN_PX, tall);
          [start, base, tall] = [i, filled[i], own];
        }
        filled[i] += own;
      }
    });
  }
}

/**
 * @param {Scene} scene
 * @param {Row} row
 * @param {Columns} columns
 * @param {(step: Step) => number} styleOf
 * @param {(step: Step) => string} labelOf
 */
function drawSteps(scene, row, columns, styleOf, labelOf) {
  const wideNs = (COLUMN_PX * lengthOf(scene.range)) / (scene.layout.width - scene.layout.left);
  const wide = [];
  for (const step of within(row.steps, scene.range)) {
    if (step.percents) step.percents.forEach((percent, i) => columns.add(step, i, percent / 100));
    else if (lengthOf(step) < wideNs) columns.add(step, styleOf(step), 1);
    else wide.push(step);
  }
  columns.draw(row);
  for (const step of wide) {
    drawBox(scene, boxOf(scene, step, row), columns.styles[styleOf(step)], () => labelOf(step));
  }
}

/** @param {Scene} scene @param {Row} row */
function drawCpu(scene, row) {
  const { trace, roles, layout, pen } = scene,
    { cpus, bin_ns, from_ns } = trace.data;
  const columns = new Columns(scene, CPU_STYLES);
  cpus
    .find(({ cpu }) => cpu === row.id)
    ?.summed_percent.forEach((percent, i) => {
      const bin = { from_ns: from_ns + i * bin_ns, to_ns: from_ns + (i + 1) * bin_ns };
      if (percent) columns.add(bin, SUMMED_RUNS, percent / 100);
    });
  const styles = new Map([...roles].map(([tid, role]) => [tid, CPU_STYLES.indexOf(role)]));
  drawSteps(
    scene,
    row,
    columns,
    (run) => styles.get(run.tid) ?? OTHER,
    (run) => trace.who(run.tid, run.from_ns).comm ?? String(run.tid),
  );

  const label = `CPU ${row.id}`,
    width = pen.measureText(label).width;
  pen.fillStyle = colour("card");
  if (layout.isNarrow) pen.fillRect(0, row.top, width + 5, row.height);
  pen.fillStyle = colour("quiet");
  pen.fillText(label, Math.max(layout.left - width - 10, 0), row.top + row.height / 2);
}

/** @param {Scene} scene @param {Row} row */
function drawRow(scene, row) {
  const { pen, trace, layout, range } = scene;
  if (row.kind === "spans") {
    for (const span of within(row.spans, range)) {
      drawBox(scene, boxOf(scene, span, row), "span", () => `${span.name}, ${howLong(span)}`);
    }
    return;
  }
  pen.fillStyle = colour("track");
  pen.fillRect(layout.left, row.top, layout.width - layout.left, row.height);
  for (const gap of trace.data.gaps) {
    if (overlaps(gap, range) && (row.kind === "thread" || gap.cpu < 0 || gap.cpu === row.id)) {
      drawBox(scene, boxOf(scene, gap, row), "gap", () => `events lost (${gap.reason})`);
    }
  }
  if (row.kind === "cpu") {
    drawCpu(scene, row);
    return;
  }
  drawSteps(
    scene,
    row,
    new Columns(scene, STATE_STYLES),
    (step) => (trace.block.knows_waits ? step.state : Math.min(step.state, ASLEEP)),
    (step) => `${howLong(step)} ${doing(trace, step)}`,
  );
}

/**
 * An arrow leads from the waker to the end of each sleep that is wide enough to be seen.
 * @param {Scene} scene
 */
function drawWakeUps(scene) {
  const { pen, layout, range } = scene;
  const rows = new Map(
    layout.rows.filter(({ kind }) => kind === "thread").map((row) => [row.id, row]),
  );
  pen.fillStyle = colour("ink");
  for (const row of rows.values()) {
    for (const step of within(row.steps, range)) {
      const waker = rows.get(step.waker);
      if (!waker || step.to_ns > range.to_ns || boxOf(scene, step, row).width < ARROW_LEAST_PX)
        continue;
      const x = xOf(scene, step.to_ns),
        from = waker.top + waker.height / 2;
      const back = Math.sign(waker.top - row.top),
        tip = row.top + row.height / 2;
      pen.fillRect(x - 0.75, from, 1.5, tip - from + 5 * back);
      pen.beginPath();
      pen.arc(x, from, 3, 0, 2 * Math.PI);
      pen.moveTo(x, tip);
      pen.lineTo(x - 4.5, tip + 9 * back);
      pen.lineTo(x + 4.5, tip + 9 * back);
      pen.fill();
    }
  }
}

/**
 * The whole trace in one strip, with its stalls and the part that is shown.
 * @param {Scene} scene
 */
function drawOverview(scene) {
  const { pen, trace, layout, answer } = scene;
  const whole = { ...scene, range: trace.data },
    strip = { top: 1, height: OVERVIEW_HEIGHT - 2 };
  drawBox(whole, boxOf(whole, trace.data, strip), "track", () => "");
  for (const stall of [...trace.block.stalls, ...(answer.found ? [answer] : [])]) {
    drawBox(whole, boxOf(whole, stall, { top: 5, height: 4 }), "stall", () => "");
  }
  const shown = boxOf(whole, scene.range, strip);
  pen.strokeStyle = pen.fillStyle = colour("quiet");
  pen.strokeRect(shown.x + 0.5, 0.5, Math.max(shown.width - 1, 2), OVERVIEW_HEIGHT - 1);
  if (!layout.isNarrow)
    pen.fillText("Whole trace", layout.left - pen.measureText("Whole trace").width - 10, 7);
}

/** @param {Scene} scene */
function drawMarks(scene) {
  const { pen, trace, layout, range, answer } = scene,
    bottom = layout.height - 17;
  pen.fillStyle = colour("stall");
  if (answer.found && overlaps(answer, range)) {
    const { x, width } = boxOf(scene, answer, { top: 0, height: 0 });
    const label = `the stall, ${howLong(answer)}`,
      room = pen.measureText(label).width;
    pen.fillRect(x, bottom, width, 2);
    pen.fillRect(x, AXIS_BOTTOM, 1, bottom - AXIS_BOTTOM);
    pen.fillRect(x + width - 1, AXIS_BOTTOM, 1, bottom - AXIS_BOTTOM);
    pen.fillText(
      label,
      clamp(x + (width - room) / 2, layout.left, layout.width - room),
      bottom + 11,
    );
  }
  for (const { ts_ns } of trace.block.firings) {
    if (ts_ns < range.from_ns || ts_ns > range.to_ns) continue;
    const x = xOf(scene, ts_ns);
    pen.fill(new Path2D(`M${x - 5} ${AXIS_BOTTOM - 4}h10l-5 8z`));
  }
}

/** @param {Scene} scene */
function drawSelection(scene) {
  const {
    pen,
    layout,
    range,
    selected: { tid, stretch, span },
  } = scene;
  if (!stretch || stretch.to_ns < range.from_ns || stretch.from_ns > range.to_ns) return;
  const all = { top: AXIS_BOTTOM, height: layout.height - 18 - AXIS_BOTTOM };
  const row = layout.rows.find((each) =>
    span ? each.spans.includes(span) : each.kind === "thread" && each.id === tid,
  );
  drawOutline(pen, boxOf(scene, stretch, row ?? all));
}

/** @param {Scene} scene */
export function paintTimeline(scene) {
  const { pen, trace, layout, range } = scene;
  const ticks = trace.clock.ticks(range, lengthOf(range) / (layout.width - layout.left));
  drawOverview(scene);
  drawTicks(
    pen,
    ticks.map(({ ns, label }) => ({ x: xOf(scene, ns), label })),
    AXIS_BOTTOM - 11,
    layout.width,
  );
  for (const row of layout.rows) drawRow(scene, row);
  drawMarks(scene);
  drawWakeUps(scene);
  drawSelection(scene);
}
