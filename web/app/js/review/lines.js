// The lines of a hunk, side by side or one under the other. A line's number is the button that comments on it.

import { changedRange } from "../diff.js";
import { el } from "../dom.js";
import { build } from "../markup.js";
import { placeOf } from "./comments.js";

/** @import {Line} from "../types.js" */
/** @typedef {{removed: Line[], added: Line[], context?: Line}} Block */

const SIGNS = { context: "", removed: "−", added: "+" };

/** @type {WeakMap<Element, Line>} */
const linesByButton = new WeakMap();

/**
 * Each row, with the lines that it shows.
 * @param {Line[]} lines
 * @param {boolean} isSplit
 * @returns {{element: HTMLElement, lines: Line[]}[]}
 */
export function rowsOf(lines, isSplit) {
  return blocksOf(lines).flatMap(({ removed, added, context }) => {
    if (context) return [row([context], isSplit && cell(context, context.old), cell(context, context.new))];
    const [left, right] = [removed.map((line) => cell(line, line.old)), added.map((line) => cell(line, line.new))];
    if (left.length === right.length) left.forEach((each, index) => markDifference(each, right[index]));
    if (!isSplit) return [...left.map((each, index) => row([removed[index]], each)), ...right.map((each, index) => row([added[index]], each))];
    return Array.from({ length: Math.max(left.length, right.length) }, (_, index) => {
      return row([removed[index], added[index]].filter(Boolean), left[index] ?? el("div", "line blank"), right[index] ?? el("div", "line blank"));
    });
  });
}

/** @param {EventTarget | null} target */
export function lineAt(target) {
  return target instanceof Element ? linesByButton.get(target) : undefined;
}

/**
 * The number that an arrow key leads to from another, within `holder`.
 * @param {HTMLElement} holder
 * @param {HTMLElement} from
 * @param {string} key
 */
export function neighbour(holder, from, key) {
  const rows = [...holder.querySelectorAll(".row")];
  const own = /** @type {Element} */ (from.closest(".row"));
  const column = [...own.children].findIndex((line) => line.contains(from));
  const [down, across] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key] ?? [0, 0];
  const next = rows[rows.indexOf(own) + down];
  const found = next?.children[column + across]?.querySelector("button") ?? (down !== 0 ? next?.querySelector("button") : undefined);
  return found === from ? undefined : found;
}

/**
 * A block is one line of context, or removed lines with those that were added in their place.
 * @param {Line[]} lines
 */
function blocksOf(lines) {
  /** @type {Block[]} */
  const blocks = [];
  for (const line of lines) {
    const last = blocks.at(-1);
    if (line.kind === "context") blocks.push({ removed: [], added: [], context: line });
    else if (last && !last.context) last[line.kind].push(line);
    else blocks.push({ removed: [], added: [], [line.kind]: [line] });
  }
  return blocks;
}

/**
 * @param {Line[]} lines
 * @param {...(HTMLElement | false)} cells
 */
function row(lines, ...cells) {
  return { element: el("div", "row", ...cells), lines };
}

/**
 * @param {Line} line
 * @param {number | undefined} number
 */
function cell(line, number) {
  const name = `Comment on ${line.kind === "context" ? "" : `${line.kind} `}line ${placeOf(line).line}`;
  const control = el("button", { type: "button", className: "number", tabIndex: -1, ariaLabel: name, title: name }, `${number ?? ""}`);
  linesByButton.set(control, line);
  return el("div", `line ${line.kind}`, control, el("span", "sign", SIGNS[line.kind]), el("code", {}, ...line.nodes.map(build)));
}

/**
 * @param {HTMLElement} removed
 * @param {HTMLElement} added
 */
function markDifference(removed, added) {
  const [before, after] = [removed, added].map((line) => /** @type {Element} */ (line.lastElementChild));
  const texts = [before.textContent, after.textContent];
  if (texts[0] === texts[1]) return after.append(el("small", "ending", "only the line’s ending differs"));
  mark(before, changedRange(texts[0], texts[1]));
  mark(after, changedRange(texts[1], texts[0]));
}

/**
 * The range may begin and end inside the spans that colour the code.
 * @param {Element} code
 * @param {[number, number] | undefined} range
 */
function mark(code, range) {
  if (!range) return;
  const walker = document.createTreeWalker(code, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  let offset = 0;
  for (const text of texts) {
    const [start, end] = [Math.max(range[0] - offset, 0), Math.min(range[1] - offset, text.length)];
    offset += text.length;
    if (start < end) text.replaceWith(text.data.slice(0, start), el("mark", {}, text.data.slice(start, end)), text.data.slice(end));
  }
}
