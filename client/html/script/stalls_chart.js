// Logged stalls as dots: their start across, and their length upwards on a logarithmic scale.
import { chart, colour, drawTicks, pointIn } from "./chart.js";
import { formatTime } from "./format.js";
import { whatHappened } from "./stall_columns.js";

const LEFT = 56,
  RIGHT = 10,
  TOP = 10,
  BOTTOM = 150,
  REACH_PX = 16,
  TICKS_APART_PX = 150;
const LEVELS_S = [0.001, 0.01, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 600, 3600, 86400];
const LEVELS_APART_PX = 18;
const STEPS_S = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400];

/**
 * By the clock of where the page was written, as if that were UTC.
 * @param {LoggedStall} row
 */
const secondsOf = (row) => Date.parse(`${row.time.replace(" ", "T")}Z`) / 1000;

/** @param {number} from @param {number} to @param {number} leastS */
function ticksBetween(from, to, leastS) {
  const step = STEPS_S.find((each) => each >= leastS) ?? Math.ceil(leastS / 86400) * 86400;
  const ticks = [];
  for (let seconds = Math.ceil(from / step) * step; seconds <= to; seconds += step) {
    const text = new Date(seconds * 1000).toISOString().replace("T", " ");
    const ofDay = step < 60 ? text.slice(11, 19) : text.slice(5, 16);
    ticks.push({ seconds, label: step < 86400 ? ofDay : text.slice(0, 10) });
  }
  return ticks;
}

/**
 * Null if no row has a date.
 * @param {LoggedStall[]} rows
 * @param {() => LoggedStall | undefined} selected
 * @param {(row: LoggedStall) => void} select
 */
export function stallsChart(rows, selected, select) {
  const dots = rows
    .map((row) => ({ row, seconds: secondsOf(row), x: 0, y: 0 }))
    .filter(({ seconds }) => seconds > 0);
  if (!dots.length) return null;
  const times = dots.map(({ seconds }) => seconds),
    lengths = dots.filter(({ row }) => !row.killed).map(({ row }) => row.duration_ns);
  const margin = (Math.max(...times) - Math.min(...times)) / 50 + 5;
  const from = Math.min(...times) - margin,
    to = Math.max(...times) + margin;
  const least = Math.max(Math.min(...lengths, 1e9) / 2, 1),
    most = Math.max(...lengths, 1e9) * 2;
  /** @param {number} ns */
  const yOf = (ns) =>
    BOTTOM - ((BOTTOM - TOP) * Math.log(Math.max(ns, least) / least)) / Math.log(most / least);

  /** @param {import("./chart.js").Pen} pen @param {number} width */
  function paint(pen, width) {
    const pixelS = (to - from) / (width - LEFT - RIGHT),
      current = selected();
    let lastY = Infinity;
    for (const ns of LEVELS_S.map((seconds) => seconds * 1e9)) {
      if (ns < least || ns > most || lastY - yOf(ns) < LEVELS_APART_PX) continue;
      lastY = yOf(ns);
      pen.fillStyle = colour("rule");
      pen.fillRect(LEFT, Math.round(yOf(ns)), width - LEFT, 1);
      pen.fillStyle = colour("quiet");
      pen.fillText(formatTime(ns), 0, yOf(ns));
    }
    drawTicks(
      pen,
      ticksBetween(from, to, TICKS_APART_PX * pixelS).map(({ seconds, label }) => ({
        x: LEFT + (seconds - from) / pixelS,
        label,
      })),
      BOTTOM + 12,
      width,
    );
    for (const dot of dots) {
      dot.x = LEFT + (dot.seconds - from) / pixelS;
      dot.y = yOf(dot.row.duration_ns);
      pen.globalAlpha = dot.row === current ? 1 : 0.6;
      pen.fillStyle = colour(dot.row === current ? "stall" : "victim");
      pen.beginPath();
      pen.arc(dot.x, dot.y, dot.row === current ? 7 : 4, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  /** @param {import("./chart.js").Point} point */
  function rowAt(point) {
    /** @param {import("./chart.js").Point} dot */
    const distance = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
    const nearest = dots.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    return distance(nearest) <= REACH_PX ? nearest.row : undefined;
  }

  const made = chart(
    "Stalls by time and length. The table below has the same.",
    paint,
    () => BOTTOM + 22,
    (point) => {
      const row = rowAt(point);
      return (
        row && [
          `${row.victim ?? "-"}, ${row.killed ? "killed" : formatTime(row.duration_ns)} at ${row.time}`,
          whatHappened(row),
        ]
      );
    },
  );
  made.canvas.tabIndex = -1;
  made.canvas.addEventListener("click", (event) => {
    const row = rowAt(pointIn(made.canvas, event));
    if (row) select(row);
  });
  return made;
}
