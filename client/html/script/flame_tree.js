// The trees behind the flame graphs: stack samples, off-CPU stacks, and CPU time by unit.
import { counted, formatCount, formatTime } from "./format.js";
import { framesOf } from "./trace.js";

/**
 * @typedef {object} Graph
 * @property {string} key
 * @property {string} title
 * @property {() => Frame} build
 * @property {(weight: number) => string} format
 * @property {string[]} notes
 */

export class Frame {
  /** @param {string} name @param {Frame | null} parent */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    this.weight = 0;
    /**
     * The threads that it stands for, if it is no function.
     * @type {Partial<Who> | null}
     */
    this.threads = null;
    /** @type {Map<string, Frame>} */
    this.byKey = new Map();
    /** @type {Frame[] | null} */
    this.sorted = null;
  }

  /**
   * Adds weight to a child, which is made if it is new.
   * @param {string} name
   * @param {number} weight
   */
  add(name, weight, key = name) {
    const child = this.byKey.get(key) ?? new Frame(name, this);
    this.byKey.set(key, child);
    child.weight += weight;
    return child;
  }

  /**
   * The heaviest first. Ask only once the tree is whole.
   * @returns {Frame[]}
   */
  get children() {
    this.sorted = this.sorted ?? [...this.byKey.values()].sort((a, b) => b.weight - a.weight);
    return this.sorted;
  }

  /**
   * From the root to this one.
   * @returns {Frame[]}
   */
  get lineage() {
    return [...(this.parent?.lineage ?? []), this];
  }

  /** Each ancestor's place among its siblings, and its own. */
  get path() {
    return this.lineage.slice(1).map((frame) => frame.parent?.children.indexOf(frame) ?? 0);
  }

  /**
   * A stack counts once, however many of its frames match.
   * @param {(frame: Frame) => boolean} matches
   * @returns {number}
   */
  weightOf(matches) {
    return matches(this)
      ? this.weight
      : this.children.reduce((sum, child) => sum + child.weightOf(matches), 0);
  }
}

/** @param {FlameData} data @param {number} total */
function stackTree(data, total) {
  const root = new Frame("all", null);
  for (let i = 0; i < data.rows.length; i += 3) {
    const [index, stack, weight] = data.rows.slice(i, i + 3),
      { label, pid, tid } = data.groups[index];
    const group = root.add(label || `(no ${data.by})`, weight, String(index));
    const byIds = tid ? { tid } : { pid };
    group.threads = tid || pid ? byIds : { [data.by]: label || null };
    framesOf(data, stack).reduceRight((frame, name) => frame.add(name, weight), group);
    root.weight += weight;
  }
  if (root.weight < total)
    root.add("(lighter stacks, for which the page has no room)", total - root.weight);
  root.weight = total;
  return root;
}

/** @param {ThreadRow[]} rows */
function cpuTimeTree(rows) {
  const root = new Frame("all", null),
    names = new Map(rows.map(({ tid, comm }) => [tid, comm]));
  for (const { tid, pid, comm, unit, run_ns, cut_run_ns } of rows) {
    const ns = run_ns + cut_run_ns,
      ofUnit = root.add(unit ?? "(no unit)", ns);
    const ofProcess = ofUnit.add(names.get(pid ?? tid) ?? comm ?? "?", ns, String(pid ?? tid));
    ofUnit.threads = { unit };
    ofProcess.threads = pid ? { pid } : { tid };
    ofProcess.add(`${comm ?? "?"} (${tid})`, ns).threads = { tid, comm };
    root.weight += ns;
  }
  return root;
}

/**
 * Says why a graph has fewer than the summary counts.
 * @param {FlameData} data
 * @param {number} n
 * @param {string} noun
 */
function countNote({ in_file }, n, noun) {
  return n === in_file
    ? `This is all of the trace's ${counted(n, noun)}.`
    : `This is ${formatCount(n)} of the trace's ${counted(in_file, noun)}. The others lie outside the scope.`;
}

/**
 * Those that the trace has anything for.
 * @param {TraceBlock} block
 * @returns {Graph[]}
 */
export function graphsOf({ profile, offcpu, sched }) {
  const nSamples = profile.report.samples ?? 0,
    nWaits = offcpu.report.waits ?? 0;
  return [
    nSamples > 0 && {
      key: "samples",
      title: "Stack samples",
      build: () => stackTree(profile, nSamples),
      format: (/** @type {number} */ n) => counted(n, "sample"),
      notes: [countNote(profile, nSamples, "sample"), ...profile.report.notes],
    },
    nWaits > 0 && {
      key: "off-cpu",
      title: "Off-CPU stacks",
      build: () => stackTree(offcpu, offcpu.report.total_ns ?? 0),
      format: formatTime,
      notes: [countNote(offcpu, nWaits, "off-CPU stack"), ...offcpu.report.notes],
    },
    sched.threads.some((row) => row.run_ns + row.cut_run_ns > 0) && {
      key: "cpu-time",
      title: "CPU time by unit",
      build: () => cpuTimeTree(sched.threads),
      format: formatTime,
      notes: ["These are the times of the table of threads."],
    },
  ].flatMap((graph) => graph || []);
}
