// Every kind of view. What can draw these can draw any tool.

import { diff } from "./diff.js";
import { button, el, exact, scrollable } from "./dom.js";
import { code, markdown } from "./markup.js";

/** @import {Row, Task, View} from "./types.js" */

/** What a program sends to colour a terminal or move its cursor. */
// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

/**
 * @param {View} view
 * @returns {HTMLElement | null} null for a kind from a later CLAT
 */
export function draw(view) {
  switch (view.kind) {
    case "text":
      return el("p", "verbatim", exact(view.text));
    case "markdown":
      return markdown(view.text);
    case "code":
      return code(view.language, view.text);
    case "terminal":
      return scrollable(el("pre", "terminal", printed(view.text)));
    case "diff":
      return diff(view);
    case "table":
      return table(view.columns, view.rows);
    case "checklist":
      return el("ul", "checklist", ...view.tasks.map(task));
    default:
      return null;
  }
}

/**
 * As a terminal would leave it: a progress bar's last state, and no escapes.
 * @param {string} text
 */
export function printed(text) {
  const lines = text.replace(ESCAPES, "").split("\n");
  return exact(lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n").trimEnd());
}

/**
 * @param {string[]} columns
 * @param {Row[]} rows
 */
function table(columns, rows) {
  const hasActions = rows.some((row) => row.actions?.length);
  const line = (/** @type {Row} */ { cells, actions = [] }) => {
    const controls = actions.map(({ label, command }) => {
      const control = button(label, () => dispatchEvent(new CustomEvent("command", { detail: command })));
      return Object.assign(control, { title: command });
    });
    return el("tr", {}, ...cells.map((cell) => el("td", {}, exact(cell))), hasActions && el("td", "actions", ...controls));
  };
  const headings = [...columns, ...(hasActions ? [""] : [])].map((name) => el(name ? "th" : "td", {}, name));
  return scrollable(el("div", "table", el("table", {}, el("tr", "head", ...headings), ...rows.map(line))));
}

/** @param {Task} task */
function task({ text, progress }) {
  const state = el("span", { className: "state", role: "img", ariaLabel: progress.replace("_", " ") });
  return el("li", progress, state, el("span", {}, exact(text)));
}
