// The top of a page: its title, its scope, and its contents.
import { button, h, inert } from "./dom.js";
import { quoted } from "./format.js";
import { reveal } from "./link.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} title @param {(Child | Child[])[]} below */
export function header(title, ...below) {
  document.title = inert(title);
  return h("header", "", h("h1", "", title), ...below);
}

/**
 * What the command was asked to look at, if that was not everything.
 * @param {Record<string, string>} options
 * @param {Child} more
 */
export function scopeLine(options, more = null) {
  const typed = Object.entries(options)
    .map(([name, value]) => `--${name} ${quoted(value)}`)
    .join(" ");
  return (
    (typed || more) &&
    h("p", { id: "scope" }, h("strong", "", "Scope: "), typed && h("code", "", typed), " ", more)
  );
}

/** @param {(HTMLElement | null | false)[]} sections */
export function contents(sections) {
  return h(
    "nav",
    { "aria-label": "Contents" },
    sections.map(
      (each) =>
        each &&
        !each.hidden &&
        button(each.getAttribute("aria-label") ?? "", () => reveal(each.id)),
    ),
  );
}
