// What stands around the timeline: its threads' labels, its key, and what it leaves out.
import { go, listed } from "./address.js";
import { button, h, note } from "./dom.js";
import { counted, formatCount, formatWho } from "./format.js";
import { link, reveal } from "./link.js";
import { NARROW_LABEL_HEIGHT } from "./timeline_rows.js";
import { ASLEEP } from "./trace.js";
import { addedThreads, selection, toThreads } from "./view.js";
import { ROLES, stateName } from "./words.js";

/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./view.js").Role} Role */

/** @param {Role} role */
export const roleBadge = (role) => h("span", `badge ${role}`, ROLES[role]);

/** @param {Trace} trace @param {Who} who */
function hideButton(trace, who) {
  return button(
    "\u00d7",
    () => {
      const threads = listed(addedThreads(trace).filter((tid) => tid !== who.tid));
      go(selection(trace).tid === who.tid ? { threads, at: null, span: null } : { threads });
      reveal("timeline");
    },
    { "aria-label": `Hide ${formatWho(who)}` },
  );
}

/**
 * @param {Trace} trace
 * @param {import("./timeline_rows.js").Layout} layout
 * @param {import("./timeline_rows.js").Row} row
 * @param {Who} who
 * @param {Role} role
 */
export function threadLabel(trace, { isNarrow, left }, row, who, role) {
  const name = link(
    () => toThreads(trace, { tid: who.tid }),
    [h("strong", "", who.comm ?? "?"), ` ${who.tid}`],
  );
  const label = h(
    "div",
    { class: isNarrow ? "label above" : "label", title: formatWho(who) },
    name,
    h("span", "quiet", who.container ?? who.pod ?? who.unit),
    role === "added" ? hideButton(trace, who) : roleBadge(role),
  );
  label.classList.toggle("selected", selection(trace).tid === who.tid);
  label.style.top = `${row.top - (isNarrow ? NARROW_LABEL_HEIGHT : 4)}px`;
  label.style.width = isNarrow ? "100%" : `${left - 8}px`;
  return label;
}

/** @param {string} style @param {string} name */
const swatch = (style, name) => h("span", "", h("i", `swatch ${style}`), name);

/** @param {Trace} trace @param {Map<number, Role>} roles */
export function timelineKey(trace, roles) {
  const { data, block } = trace;
  return [
    h(
      "p",
      "key",
      h("span", "quiet", "Threads"),
      swatch("running", "running"),
      swatch("waiting", "waiting for a CPU"),
      swatch("asleep", stateName(trace, ASLEEP)),
      block.knows_waits && swatch("stuck", "uninterruptible or stopped"),
      data.spans.length > 0 && swatch("span", "span"),
      data.gaps.length > 0 && swatch("gap", "events lost"),
      block.knows_waits && h("span", "", "\u2191 wake-up"),
      block.firings.length > 0 && h("span", "", h("span", "fired", "\u25bc"), " a rule fired"),
    ),
    h(
      "p",
      "key",
      h("span", "quiet", "CPUs"),
      [...new Set(roles.values())].map((role) =>
        swatch(role, role === "added" ? "shown above" : ROLES[role]),
      ),
      swatch("other", "other threads"),
      data.bin_ns > 0 && swatch("summed", "short runs, added up"),
    ),
  ];
}

/** @param {Trace} trace */
export function timelineNotes({ data, block }) {
  /** @param {number} kept @param {number} all @param {string} noun */
  const some = (kept, all, noun) => `${formatCount(kept)} of ${counted(all, noun)}`;
  return [
    !block.knows_switches &&
      "The trace has no context switches, so the threads' states are unknown.",
    block.knows_switches &&
      !block.knows_waits &&
      "Waits for a CPU are unknown: the trace lacks the wake-ups that tell them from sleep.",
    block.narrowed && "Only some tasks were traced. Of the others, only a few runs are known.",
    data.kept_steps < data.all_steps &&
      `The page holds ${some(data.kept_steps, data.all_steps, "step")} one by one: the longest, and ` +
        "more around the stalls. The rest are added up, and drawn as bars whose heights are their shares. " +
        "A page of a shorter range (--from, --to) holds more of them.",
    data.threads_left_out > 0 &&
      `It has no row for the ${counted(data.threads_left_out, "least busy thread")}.`,
    data.lacks_details && "There was no room for the stacks of some steps.",
    data.spans.length < data.all_spans &&
      `It holds the longest ${some(data.spans.length, data.all_spans, "span")}.`,
    data.gaps.length < data.all_gaps &&
      `It marks the first ${some(data.gaps.length, data.all_gaps, "gap")}.`,
  ].map((text) => text && note(text));
}
