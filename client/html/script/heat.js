// The heat map of waits for a CPU: their start across, and their length upwards in powers of two.
import { chosenNumbers, go, listed, watch } from "./address.js";
import { chart, colour, drawOutline, drawTicks, pointIn } from "./chart.js";
import { fill, h, note, onKeys, section } from "./dom.js";
import { counted, formatCount, formatTime, formatWho } from "./format.js";
import { link, reveal } from "./link.js";
import { lengthOf } from "./ranges.js";
import { toStretch } from "./view.js";

/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./chart.js").Point} Point */

const TITLE = "Waits for a CPU";
const LEFT = 52,
  TOP = 8,
  ROW_PX = 9,
  ROWS_LEAST = 11,
  REACH_PX = 14;
const KEYS_HELP = "Keys: the arrows choose a cell, and Enter shows it.";

/** @param {number} row */
const upperNs = (row) => 1000 * 2 ** row;

/**
 * The colour that the key's gradient has at that share of its length.
 * @param {number} share
 */
function shade(share) {
  const [few, many] = ["heat-few", "heat-many"].map((name) =>
    [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16)),
  );
  return `rgb(${few.map((value, i) => Math.round(value + (many[i] - value) * share))})`;
}

/** @param {Trace} trace @param {HeatCell} cell */
function toCell(trace, cell) {
  return { ...toStretch(trace, cell.tid, cell), cell: listed([cell.column, cell.row]) };
}

class HeatMap {
  /** @param {Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.heat = trace.block.heat;
    this.most = Math.max(...this.heat.cells.map(({ waits }) => waits));
    this.nRows = Math.max(ROWS_LEAST, ...this.heat.cells.map(({ row }) => row + 2));
    this.bottom = TOP + this.nRows * ROW_PX;
    this.longest = this.heat.cells.reduce((a, b) => (lengthOf(b) > lengthOf(a) ? b : a));
    this.cursor = this.longest;
    this.chart = chart(
      `Heat map of waits for a CPU. ${KEYS_HELP}`,
      (pen, width) => this.paint(pen, width),
      () => this.bottom + 22,
      (point) => this.describe(this.cellAt(point)),
    );
  }

  /** @param {HeatCell} cell @param {number} chartWidth */
  boxOf({ column, row }, chartWidth) {
    const width = (chartWidth - LEFT) / this.heat.columns;
    return { x: LEFT + column * width, y: this.bottom - (row + 1) * ROW_PX, width, height: ROW_PX };
  }

  /** @param {import("./chart.js").Pen} pen @param {number} width */
  paint(pen, width) {
    const { block, clock } = this.trace,
      { cells, columns, column_ns } = this.heat;
    for (let ns = 1000; ns <= upperNs(this.nRows - 1); ns *= 10) {
      const y = Math.round(this.bottom - (Math.log2(ns / 1000) + 1) * ROW_PX);
      pen.fillStyle = colour("rule");
      pen.fillRect(LEFT, y, width - LEFT, 1);
      pen.fillStyle = colour("quiet");
      pen.fillText(ns < 60e9 ? formatTime(ns) : `${ns / 1e9} s`, 0, y);
    }
    for (const cell of cells) {
      const box = this.boxOf(cell, width);
      pen.fillStyle = shade(Math.log(cell.waits) / Math.log(Math.max(this.most, 2)));
      pen.fillRect(box.x, box.y, box.width - (box.width > 5 ? 1 : 0), box.height - 1);
    }
    const pixelNs = (columns * column_ns) / (width - LEFT);
    const ticks = clock
      .ticks(block, pixelNs)
      .map(({ ns, label }) => ({ x: LEFT + (ns - block.from_ns) / pixelNs, label }));
    drawTicks(pen, ticks, this.bottom + 12, width);
    if (this.chart.canvas.matches(":focus-visible") || chosenNumbers("cell").length) {
      drawOutline(pen, this.boxOf(this.cursor, width));
    }
  }

  /**
   * The nearest within a finger's reach.
   * @param {Point} point
   */
  cellAt(point) {
    const chartWidth = this.chart.canvas.clientWidth;
    /** @param {HeatCell} cell */
    const distance = (cell) => {
      const { x, y, width, height } = this.boxOf(cell, chartWidth);
      return Math.hypot(x + width / 2 - point.x, y + height / 2 - point.y);
    };
    const nearest = this.heat.cells.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return distance(nearest) <= REACH_PX ? nearest : undefined;
  }

  /** @param {HeatCell | undefined} cell */
  describe(cell) {
    if (!cell) return undefined;
    const { trace, heat } = this,
      least = formatTime(cell.row ? upperNs(cell.row - 1) : 0);
    const lengths =
      cell.row === heat.rows - 1
        ? `${least} or more`
        : `${least} to ${formatTime(upperNs(cell.row))}`;
    const start = trace.clock.format(trace.block.from_ns + cell.column * heat.column_ns);
    return [
      `${counted(cell.waits, "wait")} of ${lengths}, begun within ${formatTime(heat.column_ns)} from ${start}.`,
      `The longest was ${formatTime(lengthOf(cell))}, of ${formatWho(trace.who(cell.tid, cell.from_ns))}.`,
    ];
  }

  /**
   * Moves the cursor to the nearest cell in a direction.
   * @param {number} right
   * @param {number} up
   */
  move(right, up) {
    const { column, row } = this.cursor;
    /** @param {HeatCell} cell */
    const ahead = (cell) => (cell.column - column) * right + (cell.row - row) * up;
    /** @param {HeatCell} cell */
    const cost = (cell) =>
      ahead(cell) + 3 * Math.abs((cell.column - column) * up + (cell.row - row) * right);
    const onwards = this.heat.cells.filter((cell) => ahead(cell) > 0);
    this.cursor = onwards.reduce((a, b) => (cost(b) < cost(a) ? b : a), onwards[0] ?? this.cursor);
    this.chart.draw();
  }

  /** @param {HeatCell | undefined} cell */
  open(cell) {
    if (!cell) return;
    go(toCell(this.trace, cell));
    reveal("timeline");
  }
}

/** @param {TraceBlock["heat"]} heat */
function totalNote({ cells, whole_waits }) {
  const further = cells.reduce((sum, { waits }) => sum + waits, 0) - whole_waits;
  return note(
    `${counted(whole_waits, "wait")}, by start and length. `,
    further > 0 &&
      `It shows ${formatCount(further)} more that the table of threads does not count: unfinished, ` +
        "or of a thread that was woken as it went to sleep. ",
    "A cell leads to its longest wait. ",
    h("span", "keys", KEYS_HELP),
  );
}

/** @param {Trace} trace */
export function heatSection(trace) {
  const { heat, knows_waits } = trace.block;
  if (!knows_waits) {
    return section(
      "heat",
      TITLE,
      [],
      h(
        "p",
        "",
        "Waits for a CPU are unknown: the trace lacks the wake-ups ",
        "that begin them. They are recorded with ",
        h("code", "", "--preset sched"),
        ".",
      ),
    );
  }
  if (!heat.cells.length)
    return section("heat", TITLE, [], note("The trace shows none within the scope."));

  const map = new HeatMap(trace),
    { canvas, draw } = map.chart;
  const cursor = h("p", { class: "quiet", "aria-live": "polite" });
  const key = h(
    "span",
    "key",
    "1",
    h("i", "ramp"),
    `${counted(Math.max(map.most, 2), "wait")} in a cell`,
  );
  const element = section("heat", TITLE, [h("span", "grow"), key], canvas, cursor, totalNote(heat));
  function tell() {
    const cell = map.cursor,
      [count, longest] = map.describe(cell) ?? [];
    fill(
      cursor,
      cell === map.longest ? "The slowest cell has " : "This cell has ",
      count,
      " ",
      link(() => toCell(trace, cell), longest),
    );
  }
  /** @param {number} right @param {number} up */
  const moving = (right, up) => () => {
    map.move(right, up);
    tell();
  };

  canvas.addEventListener("click", (event) => map.open(map.cellAt(pointIn(canvas, event))));
  onKeys(canvas, {
    ArrowLeft: moving(-1, 0),
    ArrowRight: moving(1, 0),
    ArrowUp: moving(0, 1),
    ArrowDown: moving(0, -1),
    Enter: () => map.open(map.cursor),
  });
  watch(element, ["cell"], () => {
    const [column, row] = chosenNumbers("cell");
    map.cursor =
      heat.cells.find((cell) => cell.column === column && cell.row === row) ?? map.longest;
    tell();
    draw();
  });
  return element;
}
