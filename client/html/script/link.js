// Links to another view of the page.
import { addressOf, go } from "./address.js";
import { h } from "./dom.js";

/** @typedef {import("./address.js").Changes} Changes */
/** @typedef {import("./dom.js").Child} Child */

/**
 * Brings a section into sight, and the keyboard with it.
 * @param {string} id
 */
export function reveal(id) {
  const target = document.getElementById(id);
  if (!target) return;
  const { top, height } = target.getBoundingClientRect();
  if (top < 0 || top + Math.min(height, innerHeight * 0.6) > innerHeight) target.scrollIntoView();
  (target.querySelector("canvas") ?? target).focus({ preventScroll: true });
}

/**
 * @param {() => Changes} destination It is asked again at each use, since it builds on the view.
 * @param {Child | Child[]} content
 * @param {string} sectionId Where the link leads on the page.
 */
export function link(destination, content, sectionId = "timeline") {
  const anchor = h("a", "", content);
  const point = () => anchor.setAttribute("href", addressOf(destination()));
  point();
  anchor.addEventListener("focus", point);
  anchor.addEventListener("pointerenter", point);
  anchor.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(destination());
    reveal(sectionId);
  });
  return anchor;
}
