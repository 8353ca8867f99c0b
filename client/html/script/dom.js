// Builds elements. Text reaches the document only through here, as text nodes, never as markup.

/** @typedef {Node | string | null | undefined | false} Child */

const UNSEEN = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/**
 * Shows control characters, and those that reorder text, as escapes.
 * @param {string} text
 */
export function inert(text) {
  return text.replace(UNSEEN, (character) => {
    if (character === "\t" || character === "\n") return character === "\t" ? "\\t" : "\\n";
    const digits = character.charCodeAt(0).toString(16);
    return digits.length > 2 ? `\\u${digits.padStart(4, "0")}` : `\\x${digits.padStart(2, "0")}`;
  });
}

/**
 * Replaces an element's children. Those that are null or false are left out.
 * @template {Element} E
 * @param {E} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? inert(child) : child);
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string | Record<string, string>} attributes A string is the class.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = "", ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (value) element.setAttribute(name, inert(value));
  }
  return fill(element, ...children);
}

/**
 * @param {string} label
 * @param {() => void} act
 * @param {Record<string, string>} attributes
 */
export function button(label, act, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * A part of the page, which the list of contents can lead to.
 * @param {string} id
 * @param {string} title
 * @param {Child[]} tools They stand beside the title.
 * @param {(Child | Child[])[]} content
 */
export function section(id, title, tools, ...content) {
  return h(
    "section",
    { id, tabindex: "-1", "aria-label": title },
    h("div", "bar", h("h2", "", title), tools),
    ...content,
  );
}

/** @param {(Child | Child[])[]} content */
export const note = (...content) => h("p", "quiet", ...content);

/**
 * Calls the action for a key, unless the browser's own shortcuts are meant.
 * @param {HTMLElement} element
 * @param {Record<string, () => void>} actions
 */
export function onKeys(element, actions) {
  const byKey = new Map(Object.entries(actions));
  element.addEventListener("keydown", (event) => {
    const act = byKey.get(event.key);
    if (!act || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    act();
  });
}
