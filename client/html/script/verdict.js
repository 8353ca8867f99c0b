// The answer of `why`: the verdict with its findings, and the chain with its stacks.
import { watch } from "./address.js";
import { fill, h, note, section } from "./dom.js";
import { counted, formatTime } from "./format.js";
import { link } from "./link.js";
import { prose, threadLink } from "./prose.js";
import { stackFigure } from "./stack.js";
import { roleBadge } from "./timeline_key.js";
import { castOf, chosenAnswer, toAnswer, toStretch } from "./view.js";

/** @typedef {import("./trace.js").Trace} Trace */

const NOTABLE_SHARE = 0.05;
const FINDINGS_SHOWN = 2;
/** @type {Record<string, string>} */
const CONFIDENCES = {
  certain: "The kernel said so.",
  likely: "It is inferred.",
  possible: "The evidence fits, but would also fit something else. Check before you act.",
};

/** @param {Trace} trace @param {Finding} finding */
function findingItem(trace, finding) {
  const percent = `${Math.floor(100 * finding.share + 0.5)}%`,
    meter = h("i");
  meter.style.width = percent;
  return h(
    "li",
    "",
    link(
      () => toStretch(trace, finding.tid, finding),
      [
        h("span", "share", percent),
        h("span", "meter", meter),
        h("strong", "", finding.mechanism),
        h("span", { class: "quiet", title: CONFIDENCES[finding.confidence] }, finding.confidence),
      ],
    ),
    h(
      "p",
      "",
      finding.evidence.flatMap((sentence) => [...prose(trace, sentence), " "]),
    ),
  );
}

/**
 * The lesser ones are folded away, so that the timeline fits on the first screen.
 * @param {Trace} trace
 * @param {Answer} answer
 */
function findingsList(trace, { findings }) {
  const chief = findings
    .filter(({ share }, i) => i === 0 || share >= NOTABLE_SHARE)
    .slice(0, FINDINGS_SHOWN);
  const lesser = findings.filter((finding) => !chief.includes(finding));
  /** @param {Finding[]} some */
  const list = (some) =>
    h(
      "ol",
      "",
      some.map((finding) => findingItem(trace, finding)),
    );
  return h(
    "div",
    { id: "findings" },
    list(chief),
    lesser.length > 0 &&
      h("details", "", h("summary", "", counted(lesser.length, "more finding")), list(lesser)),
  );
}

/** @param {Trace} trace @param {Answer} answer */
function verdict(trace, answer) {
  const [first, ...others] = answer.headline,
    blame = first.slice(answer.summary.length).trim();
  const isChief = answer === trace.block.answers[0];
  // Unless the reader has pointed at it, a thread that may just have been idle is no headline.
  const isGuess = answer.doubtful && isChief && !("at" in trace.block.options);
  const summary = prose(trace, answer.summary);
  return h(
    "div",
    "",
    h("h2", { id: "headline" }, isGuess ? "No clear stall was found." : summary),
    isGuess && h("p", "blame", "The nearest to one may be mere idleness: ", summary),
    [blame, ...others].map((sentence) => sentence && h("p", "blame", prose(trace, sentence))),
    answer.advice && h("p", "advice", h("strong", "", "To fix it: "), `${answer.advice}.`),
    answer.next_steps.map((sentence) => h("p", "", sentence)),
    answer.found &&
      note(
        h("span", `badge ${answer.confidence}`, answer.confidence),
        ` ${CONFIDENCES[answer.confidence]} `,
        isChief
          ? prose(trace, answer.chosen_as)
          : [
              "This is another stall of the trace. ",
              link(() => toAnswer(0), "Back to the first answer", "verdict"),
            ],
      ),
  );
}

/** @param {Trace} trace */
export function verdictSection(trace) {
  const element = h("section", { id: "verdict", tabindex: "-1", "aria-label": "Verdict" });
  watch(element, ["stall"], () => {
    const answer = chosenAnswer(trace);
    element.className = answer.found ? "found" : "";
    fill(
      element,
      verdict(trace, answer),
      answer.found && h("div", "", h("h3", "", "Where the time went"), findingsList(trace, answer)),
    );
  });
  return element;
}

/** @param {Trace} trace @param {Activity} activity */
function timesSpent({ block }, { running_ns, runnable_ns, blocked_ns, unknown_ns }) {
  const blocked = block.knows_waits ? "blocked" : "asleep or waiting";
  /** @type {[number, string][]} */
  const parts = [
    [running_ns, "running"],
    [runnable_ns, "waiting for a CPU"],
    [blocked_ns, blocked],
    [unknown_ns, "unknown"],
  ];
  return h(
    "p",
    "spent",
    parts
      .filter(([ns]) => ns)
      .map(([ns, name]) => `${formatTime(ns)} ${name}`)
      .join(", "),
  );
}

/**
 * @param {Trace} trace
 * @param {Answer} answer
 * @param {number} tid
 * @param {import("./view.js").Role} role
 */
function member(trace, answer, tid, role) {
  const depth = answer.chain.findIndex((each) => each.tid === tid);
  /** @type {ChainLink | undefined} */
  const own = answer.chain[depth];
  const activity = own ?? answer.rivals.find((each) => each.tid === tid);
  const last = answer.chain[answer.chain.length - 1];
  const held = last.holders.find((holder) => holder.tid === tid);
  return h(
    "li",
    "",
    h(
      "h3",
      "",
      roleBadge(role),
      " ",
      threadLink(trace, trace.who(tid, (activity ?? answer).to_ns - 1)),
    ),
    activity && timesSpent(trace, activity),
    answer.story[depth] && note(prose(trace, answer.story[depth])),
    held &&
      note(
        `It held the CPU for ${formatTime(held.held_ns)} while ${last.comm ?? "the thread"} waited.`,
      ),
    own && [
      stackFigure("It slept in", own.stack),
      stackFigure("It was woken from", own.waker_stack),
      stackFigure("It was most often in", own.running_stack),
    ],
    role === "culprit" &&
      stackFigure("It was most often in", own?.running_stack.length ? [] : last.holder_stack),
  );
}

/** @param {Trace} trace */
export function chainSection(trace) {
  const list = h("ol", "columns members");
  const element = section("chain", "Who waited for whom", [], list);
  watch(element, ["stall"], () => {
    const answer = chosenAnswer(trace);
    element.hidden = !answer.found;
    fill(
      list,
      [...castOf(answer)].map(([tid, role]) => member(trace, answer, tid, role)),
    );
  });
  return element;
}
