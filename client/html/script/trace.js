// One trace, as the page knows it: who its threads were, and what each did when.
import { Clock } from "./clock.js";

/**
 * A stretch in which a thread was in one state, or else many short ones added up.
 * @typedef {object} Step
 * @property {number} tid
 * @property {number} from_ns
 * @property {number} to_ns
 * @property {number} state
 * @property {boolean} isOpen It lasted at least this long.
 * @property {number} cpu Or -1.
 * @property {number} waker A tid, BY_INTERRUPT, or 0 if it is not known.
 * @property {StepDetail} detail
 * @property {number[] | null} percents Of a sum: running, waiting and blocked.
 */

// These are enum shown_state of timeline_data.c.
export const RUNNING = 0;
export const WAITING = 1;
export const ASLEEP = 2;
export const UNINTERRUPTIBLE = 3;
export const STOPPED = 4;
export const SUMMED = 5;
const OPEN = 8;
export const BY_INTERRUPT = -1;

const STEP_NUMBERS = 6;
/** @type {StepDetail} */
const NO_DETAIL = {};

/**
 * @template K, V
 * @param {Map<K, V[]>} lists
 * @param {K} key
 * @param {V} value
 */
function addTo(lists, key, value) {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}

/** @param {Stretch} a @param {Stretch} b */
const byStart = (a, b) => a.from_ns - b.from_ns || b.to_ns - a.to_ns;

/**
 * @param {TimelineData} data
 * @param {TimelineData["threads"][0]} thread
 * @param {(state: number) => boolean} isWanted
 */
function decode(data, { tid, steps: numbers }, isWanted) {
  /** @type {Step[]} */
  const steps = [];
  for (let i = 0, to_ns = data.from_ns; i < numbers.length; i += STEP_NUMBERS) {
    const from_ns = to_ns + numbers[i],
      state = numbers[i + 2] & ~OPEN,
      isSum = state === SUMMED;
    to_ns = from_ns + numbers[i + 1];
    if (!isWanted(state)) continue;
    steps.push({
      tid,
      from_ns,
      to_ns,
      state,
      isOpen: numbers[i + 2] !== state,
      cpu: isSum ? -1 : numbers[i + 3],
      waker: isSum ? 0 : numbers[i + 4],
      detail: isSum ? NO_DETAIL : (data.details[numbers[i + 5] - 1] ?? NO_DETAIL),
      percents: isSum ? numbers.slice(i + 3, i + STEP_NUMBERS) : null,
    });
  }
  return steps;
}

/**
 * @param {StackTable} table
 * @param {number | undefined} number
 */
export function framesOf({ names, stacks }, number) {
  return (stacks[(number ?? 0) - 1] ?? []).map((name) => names[name]);
}

export class Trace {
  /** @param {TraceBlock} block */
  constructor(block) {
    this.block = block;
    this.data = block.timeline;
    this.clock = new Clock(block);
    /** @type {Map<number, TimelineData["threads"]>} */
    this.lives = new Map();
    /** @type {Map<number, Identity[]>} */
    this.identities = new Map();
    /** @type {Map<number, Step[]>} */
    this.decoded = new Map();
    /** @type {Map<number, Step[]>} */
    this.runs = new Map();
    /** @type {Map<number, Span[]>} */
    this.spans = new Map();

    for (const thread of this.data.threads) {
      addTo(this.lives, thread.tid, thread);
      for (const identity of thread.identities) addTo(this.identities, thread.tid, identity);
      for (const run of decode(this.data, thread, (state) => state === RUNNING)) {
        addTo(this.runs, run.cpu, run);
      }
    }
    for (const span of this.data.spans) addTo(this.spans, span.tid, span);
    for (const list of [...this.runs.values(), ...this.spans.values()]) list.sort(byStart);
    for (const list of this.identities.values()) list.sort((a, b) => a.from_ns - b.from_ns);

    // These may have no step, but they still have a name.
    const named = block.answers.flatMap((answer) => [...answer.chain, answer.culprit ?? []].flat());
    for (const who of [...named, ...block.sched.threads, ...this.data.spans]) {
      if (!this.knows(who.tid)) this.identities.set(who.tid, [{ ...who, from_ns: 0 }]);
    }
  }

  /** @param {number} tid */
  knows(tid) {
    return this.identities.has(tid);
  }

  /**
   * Names change, and ids are used again.
   * @param {number} tid
   * @param {number} ns
   * @returns {Who}
   */
  who(tid, ns) {
    const all = this.identities.get(tid) ?? [{ comm: null, from_ns: 0 }];
    return { ...all.reduce((last, each) => (each.from_ns <= ns ? each : last)), tid };
  }

  /** @param {number} tid */
  stepsOf(tid) {
    const steps =
      this.decoded.get(tid) ??
      (this.lives.get(tid) ?? [])
        .flatMap((thread) => decode(this.data, thread, () => true))
        .sort(byStart);
    this.decoded.set(tid, steps);
    return steps;
  }

  /**
   * The tids that ever had these values: those with a part in a stall first, then the busiest.
   * @param {Partial<Who>} wanted
   */
  matching(wanted) {
    const keys = /** @type {(keyof Who)[]} */ (Object.keys(wanted));
    return [...this.identities]
      .filter(([tid, all]) =>
        all.some((identity) =>
          keys.every((key) => (key === "tid" ? tid : (identity[key] ?? null)) === wanted[key]),
        ),
      )
      .map(([tid]) => tid);
  }
}
