// The columns of `tracectl stalls`, for a trace's stalls and a log's alike.
import { formatCount, formatTime } from "./format.js";
import { timeColumn } from "./table.js";

/** @param {StallRow} row */
export function whatHappened({ summary, object, count, ongoing }) {
  const what = summary ?? object ?? "-";
  const likes = count > 1 && !what.includes(" like it") ? `; ${formatCount(count)} like it` : "";
  return `${what}${likes}${ongoing ? "; not over by then" : ""}`;
}

/**
 * An OOM kill has a row, and no length.
 * @param {StallRow} row
 */
function lengthOf(row) {
  return row.killed ? "-" : formatTime(row.duration_ns);
}

/** @type {import("./table.js").Column<StallRow>[]} */
export const STALL_COLUMNS = [
  { ...timeColumn("Length", (/** @type {StallRow} */ row) => row.duration_ns), show: lengthOf },
  { title: "Unit", value: (row) => row.victim },
  { title: "Mechanism", value: (row) => row.mechanism },
  { title: "What", value: whatHappened, kind: "prose" },
];
