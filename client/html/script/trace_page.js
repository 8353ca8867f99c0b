// The page of one trace, from the verdict down to its evidence.
import { h } from "./dom.js";
import { flameSection } from "./flame.js";
import { counted, formatTime } from "./format.js";
import { contents, scopeLine } from "./header.js";
import { heatSection } from "./heat.js";
import {
  aboutSection,
  longestSection,
  spansSection,
  stallsSection,
  threadsSection,
} from "./lists.js";
import { lengthOf } from "./ranges.js";
import { timelineSection } from "./timeline.js";
import { chainSection, verdictSection } from "./verdict.js";

/** @typedef {import("./trace.js").Trace} Trace */

const TASK_OPTIONS = ["tid", "pid", "comm", "unit", "container", "pod"];

/** @param {Trace} trace */
export function traceTitle({ block: { host, date } }) {
  return [host ? `Trace of ${host}` : "Trace", date?.replace(/T(.{8})\.\d+/, " $1 ")]
    .filter(Boolean)
    .join(", ");
}

/** @param {Trace} trace */
function scope({ block, clock }) {
  const isPart = block.from_ns > 0 || block.to_ns < block.end_ns;
  return scopeLine(
    block.options,
    [
      isPart &&
        `This is ${formatTime(lengthOf(block) + 1)} from ${clock.format(block.from_ns)}, of a longer trace.`,
      TASK_OPTIONS.some((name) => name in block.options) &&
        "The stalls, graphs and tables are of those threads. The timeline has all, since a cause may lie outside.",
    ]
      .filter(Boolean)
      .join(" "),
  );
}

/**
 * What must be known before anything else is believed.
 * @param {Trace} trace
 */
function cautions({ block, clock, data }) {
  return [
    block.machines > 1 &&
      `The file holds ${counted(block.machines, "machine")}, and this page shows one. Choose another with --machine.`,
    !clock.isWall && "This trace has no wall clock, so its times are seconds since boot.",
    data.all_gaps > 0 &&
      `Events are missing in ${counted(data.all_gaps, "gap")}, which the timeline marks.`,
  ].map((text) => text && h("p", "caution", text));
}

/** @param {Trace} trace */
export function tracePage(trace) {
  const sections = [
    timelineSection,
    chainSection,
    stallsSection,
    spansSection,
    heatSection,
    flameSection,
    longestSection,
    threadsSection,
    aboutSection,
  ].map((make) => make(trace));
  return {
    preface: [contents(sections), scope(trace), ...cautions(trace)],
    sections: [verdictSection(trace), ...sections],
  };
}
