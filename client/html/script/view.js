// What the address says about a trace's timeline, and the changes to it that lead somewhere.
//
//   stall    which answer is shown; by default the first
//   range    FROM_TO, in nanoseconds from the trace's start; by default around that stall
//   threads  the tids that are shown beside the stall's own
//   at       what is selected: TID, or TID_FROM_TO, where a tid of 0 is no thread
//   span     that stretch is a span
import { chosen, chosenNumbers, listed } from "./address.js";
import { clamp, lengthOf, longestWithin, within } from "./ranges.js";
import { ASLEEP } from "./trace.js";

/** @typedef {import("./address.js").Changes} Changes */
/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {"victim" | "chain" | "culprit" | "rival" | "added"} Role */

export const TIMELINE_KEYS = ["stall", "range", "threads", "at", "span"];
const NARROWEST_NS = 1000;
const ADDED_MAX = 16,
  GROUP_MAX = 8,
  BUSIEST_SHOWN = 3;

/** @param {Trace} trace */
export function chosenAnswer({ block }) {
  return block.answers[chosenNumbers("stall")[0]] ?? block.answers[0];
}

/**
 * The threads that an answer names, in the order of the chain.
 * @param {Answer} answer
 */
export function castOf({ chain, culprit, rivals }) {
  /** @type {Map<number, Role>} */
  const roles = new Map(chain.map(({ tid }, depth) => [tid, depth ? "chain" : "victim"]));
  if (culprit && roles.get(culprit.tid) !== "victim") roles.set(culprit.tid, "culprit");
  for (const { tid } of rivals) roles.set(tid, roles.get(tid) ?? "rival");
  return roles;
}

/** @param {Trace} trace */
export function addedThreads(trace) {
  const busiest = chosenAnswer(trace).found
    ? []
    : trace.block.sched.threads.slice(0, BUSIEST_SHOWN);
  const tids =
    chosen("threads") === null ? busiest.map(({ tid }) => tid) : chosenNumbers("threads");
  return tids.filter((tid) => trace.knows(tid)).slice(-ADDED_MAX);
}

/** @param {Trace} trace */
export function shownThreads(trace) {
  const roles = castOf(chosenAnswer(trace));
  for (const tid of addedThreads(trace)) roles.set(tid, roles.get(tid) ?? "added");
  return roles;
}

/**
 * The nearest range that the timeline can show.
 * @param {Trace} trace
 * @param {Stretch} range
 */
function fitted({ data }, range) {
  const length = Math.max(Math.min(lengthOf(range), lengthOf(data)), NARROWEST_NS);
  const from_ns = clamp(
    (range.from_ns + range.to_ns - length) / 2,
    data.from_ns,
    data.to_ns - length,
  );
  return { from_ns, to_ns: from_ns + length };
}

/** @param {Stretch} stretch @param {number} share */
function padded(stretch, share) {
  const margin = lengthOf(stretch) * share;
  return { from_ns: stretch.from_ns - margin, to_ns: stretch.to_ns + margin };
}

/** @param {Trace} trace */
export function chosenRange(trace) {
  const [from_ns, to_ns] = chosenNumbers("range"),
    answer = chosenAnswer(trace);
  if (from_ns < to_ns) return fitted(trace, { from_ns, to_ns });
  return fitted(trace, answer.found ? padded(answer, 0.12) : trace.data);
}

/** @param {Trace} trace */
export function selection(trace) {
  const [tid = 0, from_ns, to_ns] = chosenNumbers("at");
  const isValid =
    (tid === 0 || trace.knows(tid)) &&
    from_ns <= to_ns &&
    to_ns >= trace.data.from_ns &&
    from_ns <= trace.data.to_ns;
  const span =
    isValid && chosen("span")
      ? trace.spans.get(tid)?.find((each) => each.from_ns === from_ns && each.to_ns === to_ns)
      : undefined;
  return { tid: trace.knows(tid) ? tid : 0, stretch: isValid ? { from_ns, to_ns } : null, span };
}

/** @param {Trace} trace @param {Stretch} range @returns {Changes} */
export function toRange(trace, range) {
  const { from_ns, to_ns } = fitted(trace, range);
  return { range: listed([from_ns, to_ns]) };
}

/** @param {Trace} trace @param {number[]} tids @returns {Changes} */
function adding(trace, tids) {
  const shown = shownThreads(trace),
    added = tids.filter((tid) => tid && !shown.has(tid));
  return added.length
    ? { threads: listed([...addedThreads(trace), ...added].slice(-ADDED_MAX)) }
    : {};
}

/**
 * Selects without moving. A stretch that has an id is a span.
 * @param {Trace} trace
 * @param {number} tid
 * @param {Stretch} stretch
 * @returns {Changes}
 */
export function selecting(trace, tid, stretch) {
  const at = listed([tid, stretch.from_ns, stretch.to_ns]);
  return { ...adding(trace, [tid]), at, span: "id" in stretch ? 1 : null };
}

/** @param {Trace} trace @param {number} tid @param {Stretch} stretch @returns {Changes} */
export function toStretch(trace, tid, stretch) {
  return { ...selecting(trace, tid, stretch), ...toRange(trace, padded(stretch, 0.3)) };
}

/**
 * Keeps the scale, and moves only if it must.
 * @param {Trace} trace
 * @param {number} tid
 * @param {Stretch} stretch
 * @returns {Changes}
 */
export function toNearby(trace, tid, stretch) {
  const range = chosenRange(trace),
    half = lengthOf(range) / 2;
  const middle = (stretch.from_ns + stretch.to_ns) / 2;
  if (middle > range.from_ns && middle < range.to_ns) return selecting(trace, tid, stretch);
  if (lengthOf(stretch) > 2 * half) return toStretch(trace, tid, stretch);
  const around = toRange(trace, { from_ns: middle - half, to_ns: middle + half });
  return { ...selecting(trace, tid, stretch), ...around };
}

/**
 * Shows the threads that have these values, or the first few of many. If the first of them does
 * nothing within the present range, the range becomes all of its time.
 * @param {Trace} trace
 * @param {Partial<Who>} wanted
 * @returns {Changes}
 */
export function toThreads(trace, wanted) {
  const tids = wanted.tid ? [wanted.tid] : trace.matching(wanted).slice(0, GROUP_MAX);
  if (!tids.length) return {};
  const [tid] = tids,
    range = chosenRange(trace);
  const own = trace
    .stepsOf(tid)
    .filter((step) => !wanted.comm || trace.who(tid, step.from_ns).comm === wanted.comm);
  const isInSight =
    !own.length || castOf(chosenAnswer(trace)).has(tid)
      ? !own.length || within(own, range).length > 0
      : within(own, range).some((step) => step.state !== ASLEEP);
  const life = { from_ns: own[0]?.from_ns, to_ns: own[own.length - 1]?.to_ns };
  const moved = isInSight ? {} : toRange(trace, padded(life, 0.05));
  return { ...adding(trace, tids), at: tid, span: null, ...moved };
}

/**
 * Shows a group's threads over all of SCOPE, in a trace that the address is not yet about.
 * @param {Trace} trace
 * @param {Partial<Who>} wanted
 * @param {boolean} isProcess Its name is that of a process, whose other threads belong to it.
 * @returns {Changes}
 */
export function toGroupInScope(trace, wanted, isProcess) {
  const named = trace.matching(wanted).slice(0, GROUP_MAX);
  const siblings = isProcess ? named.flatMap((pid) => trace.matching({ pid })) : [];
  const tids = [...new Set([...siblings, ...named])].slice(0, GROUP_MAX);
  return { threads: listed(tids), at: tids[0] ?? null, ...toRange(trace, trace.block) };
}

/** @param {number} answer @returns {Changes} */
export function toAnswer(answer) {
  return { stall: answer || null, range: null, threads: null, at: null, span: null };
}

/**
 * The selected step, or the one that fills most of what is selected.
 * @param {Trace} trace
 */
export function selectedStep(trace) {
  const { tid, stretch } = selection(trace);
  return longestWithin(trace.stepsOf(tid), stretch ?? chosenRange(trace));
}
