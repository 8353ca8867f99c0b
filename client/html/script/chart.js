// What all canvases share: their size, the theme's colours, labels, and the tool tip.
import { fill, h, inert } from "./dom.js";

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{ x: number, y: number }} Point */

// Browsers draw nothing on a larger canvas.
const PIXELS_HIGH_MAX = 16000;
const DARK = matchMedia("(prefers-color-scheme: dark)");

const tip = h("div", { id: "tip", role: "tooltip", hidden: "hidden" });
/** @type {Map<string, string>} */
const colours = new Map();

/**
 * A colour of the style sheet.
 * @param {string} name
 */
export function colour(name) {
  const value = colours.get(name) ?? getComputedStyle(document.body).getPropertyValue(`--${name}`);
  colours.set(name, value.trim());
  return value.trim();
}

function hideTip() {
  tip.hidden = true;
}

/** @param {PointerEvent} event @param {string[]} lines */
function showTip(event, lines) {
  document.body.append(
    fill(
      tip,
      lines.map((line) => h("div", "", line)),
    ),
  );
  tip.hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const below = event.clientY + 18,
    fits = below + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, room))}px`;
  tip.style.top = `${fits ? below : event.clientY - tip.offsetHeight - 8}px`;
}

/** @param {Element} element @param {MouseEvent} event @returns {Point} */
export function pointIn(element, event) {
  const box = element.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

/**
 * A canvas that the keyboard can reach.
 * @param {string} label What it shows, and its keys.
 * @param {(pen: Pen, width: number) => void} paint
 * @param {(width: number) => number} heightFor
 * @param {(point: Point) => string[] | undefined} describe The tool tip's lines.
 */
export function chart(label, paint, heightFor, describe) {
  const canvas = h("canvas", { tabindex: "0", role: "application", "aria-label": label });
  let drawnWidth = 0;

  function draw() {
    const width = canvas.clientWidth,
      pen = canvas.getContext("2d");
    if (!width || !pen) return;
    const height = heightFor(width),
      ratio = Math.min(devicePixelRatio, PIXELS_HIGH_MAX / height);
    drawnWidth = width;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * ratio);
    canvas.height = Math.round(height * ratio);
    pen.scale(ratio, ratio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    paint(pen, width);
  }

  // The page is laid out before its first frame, so a link's scrolling lands where it should.
  queueMicrotask(draw);
  addEventListener("resize", () => canvas.clientWidth === drawnWidth || draw());
  DARK.addEventListener("change", draw);
  canvas.addEventListener("focus", draw);
  canvas.addEventListener("blur", draw);
  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("pointermove", (event) => {
    const isHover = event.pointerType !== "touch" && !event.buttons;
    const lines = isHover && describe(pointIn(canvas, event));
    if (lines) showTip(event, lines);
    else hideTip();
  });
  return { canvas, draw };
}

/**
 * Writes as much of a text as fits.
 * @param {Pen} pen
 * @param {string} text
 * @param {Point} at Its left end.
 * @param {number} width
 */
export function drawLabel(pen, text, at, width) {
  if (width < 30) return;
  const shown = inert(text),
    room = width - 8,
    full = pen.measureText(shown).width;
  const kept = Math.max(1, Math.floor((shown.length * room) / full) - 1);
  pen.fillText(full <= room ? shown : `${shown.slice(0, kept)}\u2026`, at.x + 4, at.y, room);
}

/**
 * @param {Pen} pen
 * @param {{ x: number, label: string }[]} ticks
 * @param {number} y
 * @param {number} right
 */
export function drawTicks(pen, ticks, y, right) {
  pen.fillStyle = colour("quiet");
  for (const { x, label } of ticks) {
    pen.fillRect(Math.round(x), y - 6, 1, 14);
    if (x + 4 + pen.measureText(label).width <= right) pen.fillText(label, x + 4, y);
  }
}

/** @param {Pen} pen @param {Point & { width: number, height: number }} box */
export function drawOutline(pen, { x, y, width, height }) {
  pen.strokeStyle = colour("ink");
  pen.lineWidth = 2;
  pen.strokeRect(x, y, width, height);
}

DARK.addEventListener("change", () => colours.clear());
// What a tip describes is no longer under the pointer once anything has moved.
for (const type of ["viewchange", "scroll", "resize", "keydown"]) addEventListener(type, hideTip);
