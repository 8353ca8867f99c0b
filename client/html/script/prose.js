// Sentences of the command line, in which each thread and each time leads to the timeline.
import { formatWho } from "./format.js";
import { link } from "./link.js";
import { overlaps } from "./ranges.js";
import { chosenAnswer, toNearby, toStretch, toThreads } from "./view.js";

/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./dom.js").Child} Child */

// These are what thread_describe() and format_wall() write.
const MENTION = / \(tid (\d+)(?:, [^)]*)?\)|\b\d\d:\d\d:\d\d(?:\.\d{6})?\b|\b\d+\.\d{6}\b/g;

/** @param {Trace} trace @param {Who} who @param {string} content */
export function threadLink(trace, who, content = formatWho(who)) {
  const wanted = { tid: who.tid, comm: who.comm };
  return trace.knows(who.tid) ? link(() => toThreads(trace, wanted), content) : content;
}

/** @param {Trace} trace @param {string} text */
function timeLink(trace, text) {
  const answer = chosenAnswer(trace);
  const moments = trace.clock.parse(text).filter((moment) => overlaps(moment, trace.data));
  if (
    answer.found &&
    moments.some(({ from_ns, to_ns }) => answer.from_ns >= from_ns && answer.from_ns < to_ns)
  ) {
    return link(() => toStretch(trace, answer.tid, answer), text);
  }
  return moments.length ? link(() => toNearby(trace, 0, moments[0]), text) : text;
}

/**
 * @param {Trace} trace
 * @param {string} text
 * @returns {Child[]}
 */
export function prose(trace, text) {
  const parts = [];
  let done = 0;
  for (const { 0: mention, 1: digits, index = 0 } of text.matchAll(MENTION)) {
    const before = text.slice(done, index),
      tid = Number(digits);
    const comm =
      trace.identities
        .get(tid)
        ?.map((identity) => identity.comm ?? "a thread")
        .find((name) => before.endsWith(name)) ?? "";
    parts.push(
      before.slice(0, before.length - comm.length),
      digits ? threadLink(trace, { tid, comm }, comm + mention) : timeLink(trace, mention),
    );
    done = index + mention.length;
  }
  return [...parts, text.slice(done)];
}
