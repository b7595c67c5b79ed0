// Numbers, times and paths as a person reads them.

/** @import {Usage} from "./types.js" */

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000]];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/** @type {Record<string, string>} */
export const STATES = { running: "running", waiting: "needs you", idle: "idle", closed: "done", failed: "failed" };

/** @param {string} text */
export function sentence(text) {
  return text.replace(/^\p{Ll}(?=\p{L}*[\s,])/u, (first) => first.toUpperCase());
}

/** @param {number} count */
export function short(count) {
  return compact.format(count);
}

/**
 * @param {number} count
 * @param {string} noun in the singular
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Undefined if the model has no price.
 * @param {Usage} usage
 */
export function cost({ cost_micro_usd, cost_is_partial }) {
  if (cost_micro_usd === undefined) return undefined;
  const dollars = cost_micro_usd / 1e6;
  return `${cost_is_partial ? "at least " : ""}$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}`;
}

/** @param {number} time */
export function age(time) {
  const elapsed = Date.now() - time;
  const [unit, size] = UNITS.find(([, size]) => elapsed >= size) ?? [];
  return unit && size ? relative.format(-Math.floor(elapsed / size), unit) : "just now";
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/**
 * As much of a path's end as tells it from the others.
 * @param {string} path
 * @param {string[]} all
 */
export function distinctEnd(path, all) {
  const parts = path.split("/");
  for (let length = 1; length < parts.length; length++) {
    const end = parts.slice(-length).join("/");
    if (!all.some((other) => other !== path && other.endsWith(`/${end}`))) return end || path;
  }
  return path;
}
