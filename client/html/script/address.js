// The view, which is all that the reader has chosen, lives in the address's fragment. So a link to
// it and the Back button work. Its values may be anything: whoever reads one checks it.

/** @typedef {Record<string, string | number | null>} Changes A null takes the key away. */
/** @typedef {{ element: Element, keys: string[], show: () => void }} Watcher */

// Browsers refuse a page that writes its address for each frame of a drag.
const SETTLE_MS = 200;

const readAddress = () => new URLSearchParams(location.hash.slice(1));

let view = readAddress();
/** @type {Watcher[]} */
let watchers = [];
let lastGesture = "";
/** @type {{ timer: number, isNew: boolean } | null} */
let unwritten = null;

/** @param {string} key */
export const chosen = (key) => view.get(key);

/**
 * The whole numbers that a key lists; none if it holds anything else.
 * @param {string} key
 */
export function chosenNumbers(key) {
  const text = view.get(key) ?? "";
  return /^-?\d{1,16}(_-?\d{1,16})*$/.test(text) ? text.split("_").map(Number) : [];
}

/** @param {number[]} numbers */
export const listed = (numbers) => numbers.map(Math.round).join("_");

/** @param {Changes} changes */
function changed(changes) {
  const next = new URLSearchParams(view);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, String(value));
  }
  return next;
}

/** @param {Changes} changes */
export const addressOf = (changes) => `#${changed(changes)}`;

/** @param {URLSearchParams} next */
function show(next) {
  const before = view;
  view = next;
  for (const watcher of [...watchers]) {
    const differs = watcher.keys.some((key) => before.get(key) !== next.get(key));
    if (differs && watcher.element.isConnected) watcher.show();
  }
  watchers = watchers.filter((watcher) => watcher.element.isConnected);
  dispatchEvent(new Event("viewchange"));
}

function write() {
  if (!unwritten) return;
  const { timer, isNew } = unwritten;
  clearTimeout(timer);
  unwritten = null;
  if (isNew) history.pushState(null, "", `#${view}`);
  else history.replaceState(null, "", `#${view}`);
}

/**
 * Changes the view by one of many small moves. Back undoes a run of the same gesture at once.
 * @param {string} gesture
 * @param {Changes} changes
 */
export function adjust(gesture, changes) {
  const next = changed(changes);
  if (String(next) === String(view)) return;
  const isNew = gesture === "" || gesture !== lastGesture;
  if (isNew) write();
  clearTimeout(unwritten?.timer);
  unwritten = { timer: setTimeout(write, SETTLE_MS), isNew: isNew || Boolean(unwritten?.isNew) };
  lastGesture = gesture;
  show(next);
  if (isNew) write();
}

/**
 * Changes the view by a step that Back undoes.
 * @param {Changes} changes
 */
export const go = (changes) => adjust("", changes);

/**
 * Calls `update` now, and whenever one of the keys changes, while the element is on the page.
 * @param {Element} element
 * @param {string[]} keys
 * @param {() => void} update
 */
export function watch(element, keys, update) {
  watchers.push({ element, keys, show: update });
  update();
}

addEventListener("popstate", () => {
  clearTimeout(unwritten?.timer);
  unwritten = null;
  lastGesture = "";
  show(readAddress());
});
