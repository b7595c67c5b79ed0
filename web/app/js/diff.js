// A unified diff, with line numbers and the words that changed.

import { el, exact, fill, scrollable } from "./dom.js";

/** @param {{title: string, hunks: string}} view */
export function diff({ title, hunks }) {
  const lines = hunks.replace(/\n$/, "").split("\n").filter(Boolean);
  const body = scrollable(el("div", "lines"));
  const partners = pairs(lines);
  let [before, after] = [0, 0];
  lines.forEach((line, index) => {
    const header = /^@@ -(\d+)(?:,\d+)? \+(\d+)/.exec(line);
    if (header) [before, after] = [Number(header[1]), Number(header[2])];
    if (header || line.startsWith("\\")) {
      if (index > 0) body.append(el("div", "gap", header ? "⋯" : line.slice(2)));
      return;
    }
    const [sign, text] = [line[0], exact(line.slice(1).replace(/\r$/, ""))];
    const number = sign === "-" ? before : after;
    if (sign !== "+") before += 1;
    if (sign !== "-") after += 1;
    const partner = partners.get(index);
    const content = partner === undefined ? [text] : marked(text, exact(partner.slice(1).replace(/\r$/, "")));
    const kind = sign === "+" ? "added" : sign === "-" ? "removed" : "";
    body.append(el("div", kind, el("span", "number", `${number}`), el("span", "sign", sign), el("span", {}, ...content)));
  });
  const count = (/** @type {string} */ sign) => lines.filter((line) => line[0] === sign).length;
  const heading = [el("span", "grow", exact(title)), el("span", "good", `+${count("+")}`), el("span", "bad", `−${count("-")}`)];
  return fill(el("div", "diff"), el("div", "bar", ...heading), lines.length > 0 && body);
}

/**
 * Where as many lines are added as were removed, each one's counterpart.
 * @param {string[]} lines
 */
function pairs(lines) {
  /** @type {Map<number, string>} */
  const partners = new Map();
  const signs = lines.map((line) => line[0]).join("");
  for (const { 1: removed, 2: added, index } of signs.matchAll(/(?<!-)(-+)(\++)/g)) {
    for (let at = index; removed.length === added.length && at < index + removed.length; at += 1) {
      partners.set(at, lines[at + removed.length]).set(at + removed.length, lines[at]);
    }
  }
  return partners;
}

/**
 * @param {string} text
 * @param {string} other
 */
function marked(text, other) {
  const [start, end] = changedRange(text, other) ?? [];
  return start === undefined ? [text] : [text.slice(0, start), el("mark", {}, text.slice(start, end)), text.slice(end)];
}

/**
 * Where the words of `text` differ from those of `other`. Undefined if the two share neither their start nor their end.
 * @param {string} text
 * @param {string} other
 * @returns {[number, number] | undefined}
 */
export function changedRange(text, other) {
  const [own, theirs] = [text, other].map((line) => line.match(/[\p{L}\p{N}_]+|./gsu) ?? []);
  const most = Math.min(own.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === theirs[head]) head += 1;
  while (head + tail < most && own.at(-1 - tail) === theirs.at(-1 - tail)) tail += 1;
  const [start, end] = [own.slice(0, head).join(""), own.slice(own.length - tail).join("")];
  return (start + end).trim() ? [start.length, text.length - end.length] : undefined;
}
