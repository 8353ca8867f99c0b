// A trace's tables. Each row leads to the timeline.
import { h, note, section } from "./dom.js";
import { counted, formatCount, formatTime } from "./format.js";
import { link } from "./link.js";
import { prose, threadLink } from "./prose.js";
import { STALL_COLUMNS } from "./stall_columns.js";
import { countColumn, table, timeColumn } from "./table.js";
import { toAnswer, toStretch } from "./view.js";

/** @typedef {import("./trace.js").Trace} Trace */
/** @template Row @typedef {import("./table.js").Column<Row>} Column */

/** @param {LongestRow} row */
const stretchOf = (row) => ({ from_ns: row.ts_ns, to_ns: row.ts_ns + row.duration_ns });

/** @param {Trace} trace @returns {Column<Who>[]} */
function whoColumns(trace) {
  return [
    {
      title: "Thread",
      value: (row) => row.comm,
      show: (row) => threadLink(trace, row, row.comm ?? "?"),
    },
    { title: "TID", value: (row) => row.tid },
    { title: "Unit", value: (row) => row.unit },
  ];
}

/** @param {Trace} trace @returns {Column<LongestRow>[]} */
function whenColumns(trace) {
  return [
    {
      title: "From",
      kind: "number",
      value: (row) => row.ts_ns,
      show: (row) =>
        link(
          () => ({ ...toStretch(trace, row.tid, stretchOf(row)), span: "id" in row ? 1 : null }),
          trace.clock.format(row.ts_ns),
        ),
    },
    {
      title: "For",
      kind: "number",
      value: (row) => row.duration_ns,
      show: (row) => `${row.end === "unfinished" ? "at least " : ""}${formatTime(row.duration_ns)}`,
    },
  ];
}

/** @param {Trace} trace */
export function stallsSection(trace) {
  const { stalls, all_stalls, min_stall_ns } = trace.block;
  /** @type {Column<TraceStall>} */
  const from = {
    title: "From",
    kind: "number",
    value: (row) => row.from_ns,
    show(row) {
      const { answer } = row,
        time = trace.clock.format(row.from_ns);
      return answer === undefined
        ? link(() => toStretch(trace, row.tid, row), time)
        : link(() => toAnswer(answer), time, "verdict");
    },
  };
  const bare = stalls.find(({ answer }) => answer === undefined);
  return (
    stalls.length > 0 &&
    section(
      "stalls",
      "Stalls",
      [h("span", "quiet", `Those of ${formatTime(min_stall_ns)} or more, the worst first.`)],
      table("stalls", "stall", stalls, [from, ...STALL_COLUMNS]),
      stalls.length < all_stalls &&
        note(`These are the worst ${formatCount(stalls.length)} of ${counted(all_stalls, "row")}.`),
      bare &&
        note(
          "The page explains only the worst, and shows the others on the timeline. To explain one, ask as in ",
          h("code", "", `tracectl why FILE --tid ${bare.tid} --at ${bare.at}`),
          ".",
        ),
    )
  );
}

/** @param {Trace} trace */
export function spansSection(trace) {
  const { spans = [], slowest = [] } = trace.block.spans ?? {};
  /** @param {SpanTotal} row */
  function nameLink({ name }) {
    const longest = trace.data.spans.find((span) => span.name === name);
    return longest ? link(() => toStretch(trace, longest.tid, longest), name) : name;
  }
  return (
    spans.length > 0 &&
    section(
      "spans",
      "Slowest spans",
      [],
      slowest.length > 0 &&
        table("slowest", "span", slowest, [
          ...whenColumns(trace),
          { title: "Name", value: (row) => row.name },
          { title: "ID", value: (row) => row.id },
          timeColumn("Running", (row) => row.running_ns),
          timeColumn("Waiting", (row) => row.runnable_ns),
          timeColumn("Blocked", (row) => row.blocked_ns),
          ...whoColumns(trace),
        ]),
      h("h3", "", "All spans, by name"),
      table("names", "name", spans, [
        { title: "Name", value: (row) => row.name, show: nameLink },
        { title: "Provider", value: (row) => row.provider },
        countColumn("Count", (row) => row.count),
        timeColumn("Time", (row) => row.total_ns),
        timeColumn("P50", (row) => row.p50_ns),
        timeColumn("P99", (row) => row.p99_ns),
        timeColumn("Longest", (row) => row.max_ns),
      ]),
    )
  );
}

/** @param {Trace} trace */
export function longestSection(trace) {
  const {
    sched: { worst_waits, worst_blocks },
    knows_waits,
  } = trace.block;
  /** @type {Column<WaitRow>[]} */
  const columns = [...whenColumns(trace), ...whoColumns(trace)];
  return (
    knows_waits &&
    worst_waits.length + worst_blocks.length > 0 &&
    section(
      "longest",
      "Longest waits",
      [],
      h(
        "div",
        "columns wide",
        worst_waits.length > 0 &&
          h(
            "div",
            "",
            h("h3", "", "For a CPU"),
            table("waits", "longest wait", worst_waits, columns),
          ),
        worst_blocks.length > 0 &&
          h(
            "div",
            "",
            h("h3", "", "In uninterruptible sleep"),
            table("blocks", "longest sleep", worst_blocks, columns),
          ),
      ),
    )
  );
}

/** @param {Trace} trace */
export function threadsSection(trace) {
  const {
    sched: { threads },
    rows_max,
  } = trace.block;
  /** @param {"container" | "pod"} label @returns {(row: Who) => string | null | undefined} */
  const labelOf = (label) => (row) => row[label] ?? trace.who(row.tid, Infinity)[label];
  return (
    threads.length > 0 &&
    section(
      "threads",
      "Threads",
      [],
      table("threads", "thread", threads, [
        ...whoColumns(trace),
        { title: "Pod", value: labelOf("pod") },
        { title: "Container", value: labelOf("container") },
        { title: "PID", value: (row) => row.pid },
        timeColumn("Running", (row) => row.run_ns),
        {
          ...timeColumn("+Cut", (row) => row.cut_run_ns),
          show: (row) => row.cut_run_ns > 0 && formatTime(row.cut_run_ns),
        },
        countColumn("Switches", (row) => row.switches),
        timeColumn("Waiting", (row) => row.wait_ns),
        timeColumn("P50", (row) => row.p50_wait_ns),
        timeColumn("P99", (row) => row.p99_wait_ns),
        timeColumn("Longest", (row) => row.max_wait_ns),
        timeColumn("Uninterruptible", (row) => row.uninterruptible_ns),
      ]),
      note(
        "+Cut is further time on a CPU, in runs whose start or end is not in the trace. ",
        "The waits are those for a CPU. ",
        threads.length === rows_max &&
          `The page holds only the ${formatCount(rows_max)} busiest threads; tracectl report sched --top 0 lists all.`,
      ),
    )
  );
}

/** @param {Trace} trace */
export function aboutSection(trace) {
  const { findings, about, notes } = trace.block;
  /** @param {TraceBlock["findings"][0]} finding */
  function item({ text, tid = 0, from_ns = 0, to_ns }) {
    if (to_ns === undefined) return h("li", "", prose(trace, text));
    const stretch = trace.spans
      .get(tid)
      ?.find((span) => span.from_ns === from_ns && span.to_ns === to_ns);
    return h(
      "li",
      "",
      link(() => toStretch(trace, tid, stretch ?? { from_ns, to_ns }), text),
    );
  }
  return section(
    "about",
    "About the trace",
    [],
    h(
      "div",
      "columns wide",
      h(
        "div",
        "",
        [...about, ...notes].map((sentence) => h("p", "", prose(trace, sentence))),
      ),
      findings.length > 0 && h("ul", { id: "summary" }, findings.map(item)),
    ),
  );
}
