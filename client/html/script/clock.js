// Times of day as the command line showed them where the page was written, whatever the reader's
// zone. A trace without a wall clock has seconds since boot.
import { firstAfter, within } from "./ranges.js";

const DAY_S = 86400;
const CHARACTER_PX = 7.5;
const LONG_STEPS_S = [10, 20, 30, 60, 120, 300, 600, 1800, 3600];

/** @param {number} n @param {number} by */
const modulo = (n, by) => ((n % by) + by) % by;

/** @param {number} leastNs */
function roundStep(leastNs) {
  const power = 10 ** Math.floor(Math.log10(leastNs));
  const steps = leastNs > 5e9 ? LONG_STEPS_S.map((s) => s * 1e9) : [power, 2 * power, 5 * power];
  return (
    steps.find((step) => step >= leastNs) ??
    (leastNs > 5e9 ? Math.ceil(leastNs / 3600e9) * 3600e9 : 10 * power)
  );
}

export class Clock {
  /** @param {TraceBlock} block */
  constructor(block) {
    /** Each holds until the next. */
    this.settings = block.clock.map((setting, i) => ({
      ...setting,
      from_ns: setting.ts_ns,
      to_ns: block.clock[i + 1]?.ts_ns ?? block.end_ns + 1,
    }));
    this.isWall = block.date !== null;
  }

  /** @param {number} ns */
  read(ns) {
    const setting =
      this.settings[Math.min(firstAfter(this.settings, ns), this.settings.length - 1)];
    const nanos = setting.nanos + Math.round(ns) - setting.ts_ns;
    return { seconds: setting.seconds + Math.floor(nanos / 1e9), nanos: modulo(nanos, 1e9) };
  }

  /** @param {number} ns @param {number} decimals */
  format(ns, decimals = 6) {
    const { seconds, nanos } = this.read(ns);
    const fraction = decimals ? `.${String(nanos).padStart(9, "0").slice(0, decimals)}` : "";
    const whole = this.isWall ? new Date(seconds * 1000).toISOString().slice(11, 19) : seconds;
    return `${whole}${fraction}`;
  }

  /**
   * What a time in a sentence may stand for. A clock that was set back showed some twice.
   * @param {string} text
   * @returns {Stretch[]}
   */
  parse(text) {
    if (text.includes(":") !== this.isWall) return [];
    const [whole, fraction = ""] = text.split(".");
    const seconds = whole.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
    const width = fraction ? 1000 : 1e9;
    return this.settings.flatMap((setting) => {
      const apart = this.isWall
        ? modulo(seconds - setting.seconds, DAY_S)
        : seconds - setting.seconds;
      const ns = setting.ts_ns + apart * 1e9 + Number(fraction.padEnd(9, "0")) - setting.nanos;
      const isShown = ns + width > setting.from_ns && ns < setting.to_ns;
      return isShown ? [{ from_ns: Math.max(ns, 0), to_ns: ns + width }] : [];
    });
  }

  /**
   * Round times within a range, as many as have room for their labels.
   * @param {Stretch} range
   * @param {number} pixelNs
   */
  ticks(range, pixelNs) {
    const decimalsOf = (/** @type {number} */ ns) => Math.max(0, 9 - Math.floor(Math.log10(ns)));
    const longest = this.format(range.to_ns, Math.min(decimalsOf(100 * pixelNs), 6));
    const step = roundStep(Math.max((longest.length + 2) * CHARACTER_PX * pixelNs, 1000));
    const decimals = decimalsOf(step);
    /** @type {{ ns: number, label: string }[]} */
    const ticks = [];
    for (const setting of within(this.settings, range)) {
      const from = Math.max(Math.ceil(range.from_ns), setting.from_ns);
      const to = Math.min(range.to_ns, setting.to_ns);
      const { seconds, nanos } = this.read(from);
      const first = from + modulo(-((seconds % DAY_S) * 1e9 + nanos), step);
      for (let ns = first; ns < to; ns += step) {
        const last = ticks[ticks.length - 1];
        if (!last || ns - last.ns > 0.9 * step)
          ticks.push({ ns, label: this.format(ns, decimals) });
      }
    }
    return ticks;
  }
}
