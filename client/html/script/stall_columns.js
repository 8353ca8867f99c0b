// The columns of `tracectl stalls`, for a trace's stalls and a log's alike.
import { formatCount } from "./format.js";
import { timeColumn } from "./table.js";

/** @param {StallRow} row */
export function whatHappened({ summary, object, count, ongoing }) {
  const what = summary ?? object ?? "-";
  const likes = count > 1 && !what.includes(" like it") ? `; ${formatCount(count)} like it` : "";
  return `${what}${likes}${ongoing ? "; not over by then" : ""}`;
}

/** @type {import("./table.js").Column<StallRow>[]} */
export const STALL_COLUMNS = [
  timeColumn("Length", (row) => row.duration_ns),
  { title: "Unit", value: (row) => row.victim },
  { title: "Mechanism", value: (row) => row.mechanism },
  { title: "What", value: whatHappened, kind: "prose" },
];
