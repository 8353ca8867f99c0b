// What the timeline's states, roles and steps are called.
import { formatTime } from "./format.js";
import { lengthOf } from "./ranges.js";
import { ASLEEP, RUNNING, WAITING } from "./trace.js";

/** @typedef {import("./trace.js").Step} Step */
/** @typedef {import("./trace.js").Trace} Trace */

/** By a step's state. `style` is its class and its colour. */
export const STATES = [
  { style: "running", name: "running" },
  { style: "waiting", name: "waiting for a CPU" },
  { style: "asleep", name: "asleep" },
  { style: "stuck", name: "in uninterruptible sleep" },
  { style: "stuck", name: "stopped" },
];

/** @type {Record<import("./view.js").Role, string>} */
export const ROLES = {
  victim: "victim",
  chain: "in the chain",
  culprit: "culprit",
  rival: "held the CPU",
  added: "shown",
};

/** @param {Trace} trace @param {number} state */
export function stateName(trace, state) {
  return trace.block.knows_waits || state < ASLEEP
    ? STATES[state].name
    : "asleep or waiting for a CPU";
}

/**
 * "asleep in fcntl on /var/lib/db.lock"
 * @param {Trace} trace
 * @param {Step} step
 */
export function doing(trace, { state, cpu, detail, percents }) {
  if (percents) {
    const [running, waiting, blocked] = percents;
    return (
      `in many short steps (${running}% running, ${waiting}% waiting for a CPU, ${blocked}% ` +
      `${trace.block.knows_waits ? "blocked" : "unknown"})`
    );
  }
  if (state === RUNNING) return `running on CPU ${cpu}`;
  if (state === WAITING && detail.throttled) return "held back by a CPU quota";
  return [
    stateName(trace, state),
    detail.syscall && `in ${detail.syscall}`,
    detail.object && `on ${detail.object}`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Stretch & { isOpen?: boolean, unfinished?: boolean }} stretch */
export function howLong(stretch) {
  return `${stretch.isOpen || stretch.unfinished ? "at least " : ""}${formatTime(lengthOf(stretch))}`;
}
