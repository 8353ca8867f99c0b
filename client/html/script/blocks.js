// Reads the page's blocks of JSON.

// A quote inside a JSON string has a backslash before it, so this matches only real keys.
const MOMENT = /("(?:ts|from|to|start|end)_ns":)(\d+)/g;

/** @param {string} name */
const textOf = (name) => document.getElementById(`${name}-data`)?.textContent ?? null;

/** @param {string} name */
export const hasBlock = (name) => document.getElementById(`${name}-data`) !== null;

/** @param {string} name @returns {unknown} */
export const readBlock = (name) => JSON.parse(textOf(name) ?? "null");

/**
 * After 104 days of uptime a time no longer fits a number exactly. So the trace's start, which is
 * the block's first time, is taken off them all while they are still text.
 * @param {string} name
 * @returns {TraceBlock}
 */
export function readTraceBlock(name) {
  /** @type {bigint | null} */
  let origin = null;
  return JSON.parse(
    (textOf(name) ?? "null").replace(MOMENT, (_, key, digits) => {
      origin = origin ?? BigInt(digits);
      return `${key}${BigInt(digits) - origin}`;
    }),
  );
}
