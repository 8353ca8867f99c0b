// Stretches of time, and lists of them in time order.

/** @param {Stretch} stretch */
export const lengthOf = (stretch) => stretch.to_ns - stretch.from_ns;

/** @param {Stretch} a @param {Stretch} b */
export const overlaps = (a, b) => a.from_ns < b.to_ns && b.from_ns < a.to_ns;

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

/**
 * The index of the first stretch that ends after that time.
 * @param {Stretch[]} stretches
 * @param {number} ns
 */
export function firstAfter(stretches, ns) {
  let low = 0,
    high = stretches.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stretches[middle].to_ns <= ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * @template {Stretch} S
 * @param {S[]} stretches
 * @param {Stretch} range
 */
export function within(stretches, range) {
  const end = firstAfter(stretches, range.to_ns);
  return stretches.slice(
    firstAfter(stretches, range.from_ns),
    end + Number(stretches[end]?.from_ns < range.to_ns),
  );
}

/**
 * The one that fills most of the range.
 * @template {Stretch} S
 * @param {S[]} stretches
 * @param {Stretch} range
 * @returns {S | undefined}
 */
export function longestWithin(stretches, range) {
  /** @param {Stretch} stretch */
  const part = (stretch) =>
    Math.min(stretch.to_ns, range.to_ns) - Math.max(stretch.from_ns, range.from_ns);
  const some = within(stretches, range);
  return some.reduce((best, each) => (part(each) > part(best) ? each : best), some[0]);
}
