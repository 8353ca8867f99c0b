// Turns a mouse, a wheel and fingers into panning, zooming and picking. The plain wheel and a
// finger that moves up or down are left to the browser, so the page scrolls over the element.
import { pointIn } from "./chart.js";

/** @typedef {import("./chart.js").Point} Point */
/**
 * @typedef {object} Moves
 * @property {(pixels: number) => void} pan The content follows by so many pixels.
 * @property {(x: number, factor: number) => void} zoom Above 1, more time is shown.
 * @property {(point: Point) => void} pick
 */

const SLOP_PX = 5,
  LINE_PX = 20,
  DOUBLING_PX = 250;

/** @param {HTMLElement} element @param {Moves} moves */
function followWheel(element, moves) {
  element.addEventListener(
    "wheel",
    (event) => {
      const scale = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PX;
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.ctrlKey || event.metaKey) {
        moves.zoom(pointIn(element, event).x, 2 ** ((event.deltaY * scale) / DOUBLING_PX));
      } else if (isSideways || event.shiftKey) {
        moves.pan(-scale * (isSideways ? event.deltaX : event.deltaY));
      } else {
        return;
      }
      event.preventDefault();
    },
    { passive: false },
  );
}

/**
 * @param {HTMLElement} element
 * @param {HTMLElement} area It holds the element and the links over it, on which a finger may land.
 * @param {Moves} moves
 */
export function followGestures(element, area, moves) {
  /**
   * Where each pointer that is down was last followed to.
   * @type {Map<number, Point>}
   */
  const pointers = new Map();
  let hasMoved = false;

  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || (event.target !== element && event.pointerType !== "touch")) return;
    pointers.set(event.pointerId, pointIn(element, event));
    hasMoved = pointers.size > 1;
    if (event.target === element) element.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId),
      now = pointIn(element, event);
    if (!last || (!hasMoved && Math.abs(now.x - last.x) < SLOP_PX)) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    /** @param {number} x @param {Point} from */
    const apart = (x, from) => Math.max(Math.abs(x - from.x), 4 * SLOP_PX);
    hasMoved = true;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, now);
    if (other) moves.zoom(other.x, apart(last.x, other) / apart(now.x, other));
    else moves.pan(now.x - last.x);
  });
  area.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && !hasMoved && event.target === element)
      moves.pick(pointIn(element, event));
  });
  area.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  followWheel(element, moves);
}
