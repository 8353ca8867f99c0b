// The blocks of JSON that the C beside this folder writes. In the block of a trace, each ts_ns,
// from_ns, to_ns, start_ns and end_ns counts from the trace's start once blocks.js has read it.

interface Stretch {
  from_ns: number;
  to_ns: number;
}

interface Who {
  tid: number;
  pid?: number | null;
  comm: string | null;
  unit?: string | null;
  container?: string | null;
  pod?: string | null;
  /** As the command line would name it in a sentence. Only the timeline's data has this. */
  described?: string;
}

// `tracectl why --json`

interface Activity extends Who, Stretch {
  running_ns: number;
  runnable_ns: number;
  blocked_ns: number;
  unknown_ns: number;
}

interface ChainLink extends Activity {
  holders: (Who & { held_ns: number })[];
  stack: string[];
  waker_stack: string[];
  running_stack: string[];
  holder_stack: string[];
}

interface Finding extends Stretch {
  tid: number;
  mechanism: string;
  confidence: string;
  share: number;
  evidence: string[];
}

/** Without `found`, it has no times. */
interface Answer extends Activity {
  found: boolean;
  /** It may have been idleness. */
  doubtful: boolean;
  chosen_as: string;
  mechanism: string;
  confidence: string;
  culprit: Who | null;
  summary: string;
  advice: string | null;
  findings: Finding[];
  chain: ChainLink[];
  rivals: Activity[];
  headline: string[];
  story: string[];
  next_steps: string[];
}

// `tracectl stalls --json`

interface StallRow {
  id: string;
  host: string | null;
  duration_ns: number;
  count: number;
  tid: number | null;
  comm: string | null;
  unit: string | null;
  container: string | null;
  pod: string | null;
  mechanism: string;
  confidence: string | null;
  object: string | null;
  culprit_comm: string | null;
  summary: string | null;
  trace: string | null;
  not_saved?: string;
  start: string;
  ongoing?: boolean;
  killed?: boolean;
  /** The UNIT column. */
  victim: string | null;
}

interface TraceStall extends StallRow, Stretch {
  tid: number;
  at: string;
  answer?: number;
}
interface LoggedStall extends StallRow {
  time: string;
  groups: Partial<Record<Grouping, string>>;
}

type Grouping = "mechanism" | "unit" | "container" | "pod" | "namespace" | "culprit" | "host";
type StallTotal = Record<Grouping, string | null> & {
  count: number;
  total_ns: number;
  max_ns: number;
  longest: string;
};

interface StallsBlock {
  options: Record<string, string>;
  by: Grouping | null;
  all_rows: number;
  warnings: string[];
  more_warnings: number;
  rows: LoggedStall[];
  totals: { by: Grouping; groups: StallTotal[]; all_groups: number }[];
}

// `tracectl diff --json`

interface Change extends Partial<Who> {
  state: string;
  mechanism: string | null;
  good_rate: number;
  bad_rate: number;
  change: number;
  new: boolean;
  gone: boolean;
}

interface DiffBlock {
  by: string;
  changes: Change[];
  notes: string[];
  rows_max: number;
}

// `tracectl report --json`

interface ThreadRow extends Who {
  run_ns: number;
  cut_run_ns: number;
  switches: number;
  wait_ns: number | null;
  p50_wait_ns: number | null;
  p99_wait_ns: number | null;
  max_wait_ns: number | null;
  uninterruptible_ns: number | null;
}

interface LongestRow extends Who {
  ts_ns: number;
  duration_ns: number;
  end: string;
}
interface WaitRow extends LongestRow {
  cpu: number | null;
}

interface SlowSpan extends LongestRow {
  name: string;
  id: string;
  running_ns: number | null;
  runnable_ns: number | null;
  blocked_ns: number | null;
}

interface SpanTotal {
  name: string;
  provider: string;
  count: number;
  total_ns: number | null;
  p50_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
}

// The page's own

/** A stack is the indexes of its names, the leaf first. Stacks are numbered from 1. */
interface StackTable {
  names: string[];
  stacks: number[][];
}

interface FlameData extends StackTable {
  by: string;
  in_file: number;
  /** Three numbers each: the group's index, the stack, the weight. */
  rows: number[];
  groups: { label: string; pid: number; tid: number }[];
  report: { samples?: number; waits?: number; total_ns?: number | null; notes: string[] };
}

/** Its thread and times are those of its longest wait. */
interface HeatCell extends Stretch {
  column: number;
  row: number;
  waits: number;
  tid: number;
}

interface StepDetail {
  samples?: number;
  throttled?: boolean;
  syscall?: string;
  object?: string;
  stack?: number;
  waker_stack?: number;
}

interface Span extends Stretch {
  tid: number;
  comm: string | null;
  name: string;
  id: string;
  unfinished?: boolean;
}

interface Identity extends Omit<Who, "tid"> {
  from_ns: number;
}

interface TimelineData extends Stretch, StackTable {
  all_steps: number;
  kept_steps: number;
  threads_left_out: number;
  /** timeline_data.c describes `steps`. A tid that was used again comes once for each thread. */
  threads: { tid: number; identities: Identity[]; steps: number[] }[];
  details: StepDetail[];
  lacks_details: boolean;
  bin_ns: number;
  cpus: { cpu: number; summed_percent: number[] }[];
  gaps: (Stretch & { cpu: number; reason: string })[];
  all_gaps: number;
  spans: Span[];
  all_spans: number;
}

interface ClockSetting {
  ts_ns: number;
  seconds: number;
  nanos: number;
}

/** Its stretch is SCOPE's. */
interface TraceBlock extends Stretch {
  end_ns: number;
  host: string;
  machines: number;
  date: string | null;
  knows_switches: boolean;
  knows_waits: boolean;
  narrowed: boolean;
  clock: ClockSetting[];
  options: Record<string, string>;
  firings: { ts_ns: number; rule: string }[];
  about: string[];
  notes: string[];
  findings: ({ text: string; tid?: number } & Partial<Stretch>)[];
  profile: FlameData;
  offcpu: FlameData;
  heat: {
    columns: number;
    rows: number;
    column_ns: number;
    whole_waits: number;
    cells: HeatCell[];
  };
  stalls: TraceStall[];
  all_stalls: number;
  min_stall_ns: number;
  answers: Answer[];
  timeline: TimelineData;
  rows_max: number;
  sched: { threads: ThreadRow[]; worst_waits: WaitRow[]; worst_blocks: WaitRow[] };
  spans?: { spans: SpanTotal[]; slowest: SlowSpan[] };
}
