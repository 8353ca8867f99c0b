// The flame graph, with its root on top. The address has its `graph`, the path to the `frame` that
// it is zoomed in on, and the text to `find`.
import { adjust, chosen, chosenNumbers, go, listed, watch } from "./address.js";
import { chart, colour, drawLabel, drawOutline, pointIn } from "./chart.js";
import { button, fill, h, note, onKeys, section } from "./dom.js";
import { graphsOf } from "./flame_tree.js";
import { formatShare } from "./format.js";
import { link } from "./link.js";
import { toThreads } from "./view.js";

/** @typedef {import("./flame_tree.js").Frame} Frame */
/** @typedef {import("./flame_tree.js").Graph} Graph */
/** @typedef {{ frame: Frame, x: number, y: number, width: number, height: number }} Box */

const ROW_PX = 20,
  DEPTH_SHOWN = 24,
  NARROWEST_PX = 1;
const KEYS_HELP = "Keys: the arrows choose a frame, Enter zooms in on it, and Esc zooms out.";

/**
 * The same name has the same colour everywhere.
 * @param {string} name
 */
function hueOf(name) {
  let hash = 7;
  for (let i = 0; i < name.length; i++)
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1) >>> 3;
  return 18 + (hash % 30);
}

class FlameGraph {
  /** @param {Graph} graph */
  constructor(graph) {
    this.graph = graph;
    this.root = graph.build();
    this.zoomed = this.root;
    this.cursor = this.root;
    this.wanted = "";
    /** @type {Box[]} */
    this.boxes = [];
    this.chart = chart(
      `Flame graph. ${KEYS_HELP}`,
      (pen) => this.paint(pen),
      (width) => this.layOut(width),
      (point) => {
        const frame = this.frameAt(point);
        return frame && [frame.name, this.amount(frame)];
      },
    );
  }

  /** @param {Graph} graph */
  follow(graph) {
    if (graph !== this.graph) this.root = graph.build();
    this.graph = graph;
    this.zoomed = chosenNumbers("frame").reduce(
      (frame, place) => frame.children[place] ?? frame,
      this.root,
    );
    this.cursor = this.zoomed;
    this.wanted = (chosen("find") ?? "").toLowerCase();
    this.chart.draw();
  }

  /** @param {Frame} frame */
  matches(frame) {
    return (
      this.wanted !== "" && frame !== this.root && frame.name.toLowerCase().includes(this.wanted)
    );
  }

  /** @param {Frame} frame */
  amount({ weight }) {
    return `${this.graph.format(weight)}, ${formatShare(weight, this.root.weight)}`;
  }

  /**
   * @param {Frame} frame
   * @param {number} x
   * @param {number} width
   * @param {number} depth
   * @param {number} deepest
   */
  place(frame, x, width, depth, deepest) {
    this.boxes.push({ frame, x, y: depth * ROW_PX, width, height: ROW_PX - 1 });
    let left = x;
    for (const child of depth < deepest ? frame.children : []) {
      const own = (width * child.weight) / frame.weight;
      if (!(own >= NARROWEST_PX)) break;
      this.place(child, left, own, depth + 1, deepest);
      left += own;
    }
  }

  /** @param {number} width */
  layOut(width) {
    const above = this.zoomed.lineage.slice(0, -1);
    this.boxes = above.map((frame, depth) => ({
      frame,
      x: 0,
      y: depth * ROW_PX,
      width,
      height: ROW_PX - 1,
    }));
    this.place(this.zoomed, 0, width, above.length, above.length + DEPTH_SHOWN);
    return this.boxes.reduce((most, { y }) => Math.max(most, y), 0) + ROW_PX + 6;
  }

  /** @param {import("./chart.js").Pen} pen */
  paint(pen) {
    const top = (this.zoomed.lineage.length - 1) * ROW_PX;
    for (const { frame, x, y, width, height } of this.boxes) {
      const isCut = y === top + DEPTH_SHOWN * ROW_PX && frame.children.length > 0;
      const isMatch =
        isCut && this.wanted ? frame.weightOf((each) => this.matches(each)) : this.matches(frame);
      const style = y < top || frame.threads || !frame.parent ? "other" : "frame";
      pen.fillStyle =
        style === "other" ? colour("other") : `hsl(${hueOf(frame.name)} ${colour("frame")})`;
      if (isMatch) pen.fillStyle = colour("match");
      pen.fillRect(x, y, Math.max(width - 1, 0.5), height);
      if (isCut) pen.fillRect(x, y + ROW_PX, Math.max(width - 1, 0.5), 3);
      pen.fillStyle = colour(`on-${style}`);
      drawLabel(pen, frame.name, { x, y: y + ROW_PX / 2 }, width);
    }
    const cursor = this.boxes.find(({ frame }) => frame === this.cursor);
    if (cursor && this.chart.canvas.matches(":focus-visible")) drawOutline(pen, cursor);
  }

  /** @param {import("./chart.js").Point} point */
  frameAt({ x, y }) {
    return this.boxes.find(
      (box) => y >= box.y && y < box.y + ROW_PX && x >= box.x && x < box.x + box.width,
    )?.frame;
  }

  /**
   * Moves the cursor to a frame if that is drawn.
   * @param {Frame | null | undefined} wanted
   */
  moveTo(wanted) {
    if (wanted && this.boxes.some(({ frame }) => frame === wanted)) this.cursor = wanted;
    this.chart.draw();
  }

  /** @param {number} by */
  beside(by) {
    const y = this.boxes.find(({ frame }) => frame === this.cursor)?.y;
    const row = this.boxes.filter((box) => box.y === y).map(({ frame }) => frame);
    return row[row.indexOf(this.cursor) + by];
  }
}

/** @param {Frame | null | undefined} frame */
function zoomTo(frame) {
  if (frame) go({ frame: listed(frame.path) || null });
}

/** @param {import("./trace.js").Trace} trace @param {FlameGraph} flame */
function status(trace, flame) {
  const { cursor, root, zoomed } = flame;
  const owner = cursor.lineage.reverse().find(({ threads }) => threads),
    threads = owner?.threads;
  const matched =
    flame.wanted &&
    formatShare(
      root.weightOf((frame) => flame.matches(frame)),
      root.weight,
    );
  return [
    cursor === zoomed && cursor !== root && "Zoomed in on ",
    h("strong", "", cursor.name),
    `: ${flame.amount(cursor)}. `,
    matched && `${matched} matched. `,
    threads &&
      trace.matching(threads).length > 0 &&
      link(() => toThreads(trace, threads), `Show ${owner.name} on the timeline`),
  ];
}

/** @param {import("./trace.js").Trace} trace */
export function flameSection(trace) {
  const graphs = graphsOf(trace.block);
  if (!graphs.length) return null;
  const chosenGraph = () => graphs.find(({ key }) => key === chosen("graph")) ?? graphs[0];
  const flame = new FlameGraph(chosenGraph()),
    { canvas } = flame.chart;
  const kind = h(
    "select",
    { "aria-label": "What to show" },
    graphs.map(({ key, title }) => h("option", { value: key }, title)),
  );
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the frames",
  });
  const label = h("p", { id: "flame-label", "aria-live": "polite" }),
    notes = note();
  const tools = h(
    "div",
    "tools",
    kind,
    search,
    button("Reset", () => go({ frame: null, find: null })),
  );
  const element = section(
    "flame",
    "Flame graph",
    [h("span", "grow"), tools],
    label,
    canvas,
    notes,
    h(
      "div",
      "help",
      note(
        "Select a frame to zoom in on it, and to see what lies deeper. ",
        h("span", "keys", KEYS_HELP),
      ),
    ),
  );
  /** @param {() => Frame | null | undefined} next */
  const moving = (next) => () => {
    flame.moveTo(next());
    fill(label, status(trace, flame));
  };

  kind.addEventListener("change", () => go({ graph: kind.value, frame: null }));
  search.addEventListener("input", () => adjust("find", { find: search.value || null }));
  canvas.addEventListener("click", (event) => zoomTo(flame.frameAt(pointIn(canvas, event))));
  onKeys(canvas, {
    ArrowUp: moving(() => flame.cursor.parent),
    ArrowDown: moving(() => flame.cursor.children[0]),
    ArrowLeft: moving(() => flame.beside(-1)),
    ArrowRight: moving(() => flame.beside(1)),
    Enter: () => zoomTo(flame.cursor),
    Escape: () => zoomTo(flame.zoomed.parent),
  });
  watch(element, ["graph", "frame", "find"], () => {
    flame.follow(chosenGraph());
    kind.value = flame.graph.key;
    search.value = chosen("find") ?? "";
    fill(label, status(trace, flame));
    fill(notes, flame.graph.notes.join(" "));
  });
  return element;
}
