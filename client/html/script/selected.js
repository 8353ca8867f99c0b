// What is known of the step, span or thread that is selected on the timeline.
import { go, watch } from "./address.js";
import { button, fill, h, note } from "./dom.js";
import { counted, formatWho, quoted } from "./format.js";
import { link } from "./link.js";
import { longestWithin } from "./ranges.js";
import { stackFigure } from "./stack.js";
import { ASLEEP, BY_INTERRUPT, framesOf, RUNNING, SUMMED, WAITING } from "./trace.js";
import { selectedStep, selection, toNearby, toStretch } from "./view.js";
import { doing, howLong } from "./words.js";

/** @typedef {import("./trace.js").Step} Step */
/** @typedef {import("./trace.js").Trace} Trace */
/** @typedef {import("./dom.js").Child} Child */

/**
 * The lines of a tool tip.
 * @param {Trace} trace
 * @param {Step | Span} item
 */
export function describeItem(trace, item) {
  return [
    formatWho(trace.who(item.tid, item.from_ns)),
    "id" in item ? `in the span ${item.name}` : doing(trace, item),
    `for ${howLong(item)} from ${trace.clock.format(item.from_ns)}`,
  ];
}

/** @param {Trace} trace @param {number} tid @param {Stretch} stretch */
function stepLink(trace, tid, stretch) {
  const who = formatWho(trace.who(tid, stretch.from_ns));
  return trace.knows(tid) ? link(() => toNearby(trace, tid, stretch), who) : who;
}

/**
 * Who ended a sleep, or who had the CPU during a wait.
 * @param {Trace} trace
 * @param {Step} step
 * @returns {Child[]}
 */
function whoElse(trace, step) {
  if (step.state === RUNNING || step.state === SUMMED || step.detail.throttled) return [];
  if (step.state === WAITING) {
    const run = longestWithin(trace.runs.get(step.cpu) ?? [], step);
    return run
      ? [
          ` The longest run on CPU ${step.cpu} meanwhile was that of `,
          stepLink(trace, run.tid, run),
          ".",
        ]
      : [];
  }
  if (step.waker === BY_INTERRUPT) return [" An interrupt woke it."];
  if (!step.waker) return [" The trace does not show who woke it."];
  const moment = { from_ns: step.to_ns - 1, to_ns: step.to_ns };
  const waking = longestWithin(trace.stepsOf(step.waker), moment) ?? moment;
  return [" It was woken by ", stepLink(trace, step.waker, waking), "."];
}

/** @param {Trace} trace @param {Step} step @param {Child} subject */
function stepDetails(trace, step, subject) {
  const { samples, stack, waker_stack } = step.detail;
  const caption =
    samples && samples > 1 ? `One of its ${counted(samples, "sample")}` : "Its one sample";
  const stacks = [
    stackFigure(samples ? caption : "It slept in", framesOf(trace.data, stack)),
    stackFigure("It was woken from", framesOf(trace.data, waker_stack)),
  ];
  const lacksStack = step.state >= ASLEEP && step.state !== SUMMED && !stack;
  return [
    h(
      "p",
      "",
      subject,
      ` was ${doing(trace, step)} for ${howLong(step)} from `,
      `${trace.clock.format(step.from_ns)}.`,
      whoElse(trace, step),
      lacksStack && " The page has no stack for this sleep.",
    ),
    h("div", "columns", stacks),
  ];
}

/** @param {Trace} trace @returns {Child[]} */
function details(trace) {
  const { tid, stretch, span } = selection(trace),
    step = selectedStep(trace);
  const times =
    stretch && `${howLong(span ?? stretch)} from ${trace.clock.format(stretch.from_ns)}`;
  if (!tid)
    return [
      stretch
        ? h("p", "", `Marked: ${times}.`)
        : note("Select a step to see its stack, and who ended it."),
    ];

  const who = trace.who(tid, (step ?? stretch)?.from_ns ?? Infinity);
  const name = h("strong", "", formatWho(who));
  if (step && !span && step.from_ns === stretch?.from_ns && step.to_ns === stretch.to_ns) {
    return stepDetails(trace, step, name);
  }
  const opening = span
    ? ["The span ", h("strong", "", span.name), ` (id ${span.id}) of `, name, ` took ${times}.`]
    : [name, times && `, for ${times}`, "."];
  return [
    h("p", "", opening),
    ...(step
      ? stepDetails(
          trace,
          step,
          link(() => toStretch(trace, tid, step), "In its longest step here, it"),
        )
      : [note("The page has no step of this thread at that time.")]),
    span && note("To explain it: ", h("code", "", `tracectl why FILE --span ${quoted(span.id)}`)),
  ];
}

/**
 * @param {Trace} trace
 * @param {(by: number) => void} stepAlong
 */
export function selectedPanel(trace, stepAlong) {
  const text = h("div", { "aria-live": "polite" });
  const tools = h(
    "div",
    "tools",
    button("Previous step", () => stepAlong(-1)),
    button("Next step", () => stepAlong(1)),
    button("Clear", () => go({ at: null, span: null })),
  );
  const panel = h("div", { id: "selected" }, text, tools);
  watch(panel, ["at", "span", "stall"], () => {
    fill(text, details(trace));
    tools.hidden = !selection(trace).tid;
  });
  return panel;
}
