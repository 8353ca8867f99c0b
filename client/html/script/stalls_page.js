// The page of stalls from logs or from several traces. The address has the grouping that the totals
// are `by`, the `group` that the list is narrowed to, and the selected `row`.
import { chosen, chosenNumbers, go, watch } from "./address.js";
import { button, fill, h, note, section } from "./dom.js";
import { capitalized, counted, formatCount, formatTime, quoted } from "./format.js";
import { header, scopeLine } from "./header.js";
import { link } from "./link.js";
import { STALL_COLUMNS, whatHappened } from "./stall_columns.js";
import { stallsChart } from "./stalls_chart.js";
import { countColumn, table, timeColumn } from "./table.js";

/** @param {StallsBlock} block */
function chosenTotals({ totals, by }) {
  return (
    totals.find((each) => each.by === chosen("by")) ??
    totals.find((each) => each.by === by) ??
    totals[0]
  );
}

/** @param {StallsBlock} block */
function totalsSection(block) {
  const body = h("div");
  const choice = h(
    "select",
    { "aria-label": "Add up by" },
    block.totals
      .filter(
        ({ by, groups }) => by === chosenTotals(block).by || groups.some((group) => group[by]),
      )
      .map(({ by }) => h("option", { value: by }, `By ${by}`)),
  );
  const element = section("totals", "Totals", [h("span", "grow"), choice], body);
  choice.addEventListener("change", () => go({ by: choice.value, group: null }));
  watch(element, ["by"], () => {
    const { by, groups, all_groups } = chosenTotals(block);
    choice.value = by;
    fill(
      body,
      table("totals", "group", groups, [
        {
          title: capitalized(by),
          value: (row) => row[by],
          show: (row) =>
            link(() => ({ group: groups.indexOf(row), row: null }), row[by] ?? "-", "stalls"),
        },
        countColumn("Stalls", (row) => row.count),
        timeColumn("Total", (row) => row.total_ns),
        timeColumn("Longest", (row) => row.max_ns),
        { title: "The longest", value: (row) => row.longest, kind: "prose" },
      ]),
      groups.length < all_groups &&
        note(`These are the largest of ${counted(all_groups, "group")}.`),
    );
  });
  return element;
}

/** @param {LoggedStall} row */
function rowDetails(row) {
  const middle = new Date(Date.parse(row.start) + row.duration_ns / 2e6);
  const question = [
    row.tid && `--tid ${row.tid}`,
    !row.time.startsWith("boot") && `--at ${middle.toISOString()}`,
  ];
  const command = [
    "tracectl why",
    row.trace ? quoted(row.trace) : "FILE",
    ...question,
    "--html stall.html",
  ];
  const fate = row.killed ? "ended" : `stalled for ${formatTime(row.duration_ns)}`;
  const facts = [
    ["Thread", row.comm && `${row.comm}${row.tid ? ` (tid ${row.tid})` : ""}`],
    ["Host", row.host],
    ["Unit", row.unit],
    ["Pod", row.groups.pod],
    ["Container", row.container],
    ["Mechanism", `${row.mechanism}${row.confidence ? `, ${row.confidence}` : ""}`],
    ["Object", row.object],
    ["Culprit", [...new Set([row.culprit_comm, row.groups.culprit])].filter(Boolean).join(", ")],
    ["No trace was saved", row.not_saved],
  ];
  return [
    h(
      "p",
      "",
      h("strong", "", `${row.victim ?? "A thread"} ${fate} at ${row.time}: `),
      `${whatHappened(row)}.`,
    ),
    h(
      "dl",
      "",
      facts.flatMap(([name, value]) => (value ? [h("dt", "", name), h("dd", "", value)] : [])),
    ),
    !row.not_saved &&
      note("For its timeline and stacks: ", h("code", "", command.filter(Boolean).join(" "))),
  ];
}

/** @param {StallsBlock} block */
function listSection(block) {
  const body = h("div"),
    narrowed = h("span", "quiet grow");
  const all = button("Show all", () => go({ group: null }));
  const element = section("stalls", "Stalls", [narrowed, all], body);
  const places = new Map(block.rows.map((row, index) => [row, index]));
  const selected = () => block.rows[chosenNumbers("row")[0]];
  /** @param {LoggedStall} row */
  const toRow = (row) => ({ row: places.get(row) ?? null });

  watch(element, ["by", "group"], () => {
    const { by, groups } = chosenTotals(block),
      group = groups[chosenNumbers("group")[0]];
    const rows = block.rows
      .filter((row) => !group || (row.groups[by] ?? null) === group[by])
      .reverse();
    const panel = h("div", { id: "selected", "aria-live": "polite" });
    const dots = stallsChart(rows, selected, (row) => go(toRow(row)));
    all.hidden = !group;
    fill(
      narrowed,
      group ? `Only those whose ${by} is ${group[by] ?? "not known"}.` : "The latest first.",
    );
    fill(
      body,
      dots?.canvas,
      panel,
      table("stalls", "row", rows, [
        {
          title: "Time",
          value: (row) => row.time,
          show: (row) => link(() => toRow(row), row.time, "stalls"),
        },
        { title: "Host", value: (row) => row.host },
        ...STALL_COLUMNS,
      ]),
    );
    watch(panel, ["row"], () => {
      fill(panel, selected() ? rowDetails(selected()) : note("Select a stall to see more of it."));
      dots?.draw();
    });
  });
  return element;
}

/** @param {StallsBlock} block */
export function stallsPage(block) {
  const { rows, all_rows, warnings, more_warnings, totals } = block;
  const nStalls = totals[0].groups.reduce((sum, { count }) => sum + count, 0);
  const hosts = totals.find(({ by }) => by === "host");
  const where =
    hosts?.all_groups === 1
      ? (hosts.groups[0].host ?? "one host")
      : counted(hosts?.all_groups ?? 0, "host");
  const cautions = [
    ...warnings.map((text) => `Warning: ${text}`),
    more_warnings > 0 && `The command gave ${counted(more_warnings, "more warning")}.`,
    rows.length < all_rows &&
      `The list has the latest ${formatCount(rows.length)} of ${counted(all_rows, "row")}. The totals are of all.`,
  ];
  const nothing = warnings.length
    ? "No stall is shown, but see the warnings"
    : "No stall was found";
  return [
    header(
      rows.length ? `${counted(nStalls, "stall")} on ${where}` : nothing,
      scopeLine(block.options),
      cautions.map((text) => text && h("p", "caution", text)),
    ),
    rows.length > 0 && totalsSection(block),
    rows.length > 0 && listSection(block),
  ];
}
