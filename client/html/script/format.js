// Numbers as the command line writes them: see format_time() in common/base/quantity.c.

/** @type {[number, string][]} */
const UNITS = [
  [86400e9, "d"],
  [3600e9, "h"],
  [60e9, "min"],
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "us"],
];

/**
 * As printf's %.Nf, which rounds an exact half to the even digit.
 * @param {number} value
 * @param {number} decimals
 */
export function fixed(value, decimals) {
  const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isHalf ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/** @param {number | null} ns */
export function formatTime(ns) {
  if (ns === null) return "unknown";
  const [size, unit] = UNITS.find(([least]) => ns >= least) ?? [1, "ns"];
  const value = ns / size;
  const decimals = value >= 10 ? 1 : 2;
  return `${fixed(value, ns % size === 0 || value >= 100 ? 0 : decimals)} ${unit}`;
}

/** @param {number} n */
export const formatCount = (n) => n.toLocaleString("en-US");

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${formatCount(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const formatShare = (part, whole) => `${fixed(whole ? (100 * part) / whole : 0, 1)}%`;

/** @param {Who} who */
export function formatWho({ comm, tid, unit, described }) {
  return described ?? `${comm ?? "a thread"} (tid ${tid}${unit ? `, ${unit}` : ""})`;
}

/**
 * A word for a command that is meant to be pasted into a shell.
 * @param {string} word
 */
export function quoted(word) {
  return /^[\w+:./@-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`;
}

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
