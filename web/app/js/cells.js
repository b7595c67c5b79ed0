// What a conversation is drawn from, live and from history alike.

import { Card } from "./card.js";
import { button, el, exact } from "./dom.js";
import { gallery } from "./images.js";
import { appendCell } from "./lookups.js";
import { markdown } from "./markup.js";
import { draw } from "./views.js";
import { sentence } from "./words.js";

/** @import {Block, Happening, View} from "./types.js" */

/** @type {Record<string, string>} */
const OUTCOMES = { allowed: "Allowed", rejected: "Denied", unavailable: "Nobody could allow" };

/**
 * @param {string} text
 * @param {Block[]} [blocks]
 */
export function userMessage(text, blocks) {
  return el("article", { className: "user", ariaLabel: "You", tabIndex: -1 }, gallery(blocks), text && el("p", "verbatim", exact(text)));
}

/**
 * @param {string} label
 * @param {Node} content
 */
function folded(label, content) {
  return el("details", "aside", el("summary", {}, label), content);
}

/** @param {HTMLElement} text */
export function reasoning(text) {
  const cell = folded("Reasoning", text);
  cell.classList.add("reasoning");
  return cell;
}

/**
 * What became of an approval. There is nothing to say of one that was cancelled.
 * @param {string} outcome
 * @param {{tool: string, reason: string}} request
 */
export function decision(outcome, { tool, reason }) {
  return OUTCOMES[outcome] ? note(`${OUTCOMES[outcome]} ${tool} to ${reason}${reason.endsWith(".") ? "" : "."}`) : undefined;
}

/**
 * Why a run has ended early, and a button that sends a message to go on with.
 * @param {string} text
 * @param {"warning" | "error"} tone
 */
export function setback(text, tone) {
  const retry = button("Try again", () => dispatchEvent(new Event("retry")), "retry");
  return el("div", "setback", note(text, tone), retry);
}

/**
 * @param {string} text
 * @param {"" | "warning" | "error"} tone
 */
export function note(text, tone = "") {
  return el("p", { className: `note verbatim ${tone}`, role: tone === "error" ? "alert" : null }, exact(sentence(text)));
}

/**
 * What a command has to show, if anything.
 * @param {string} line
 * @param {string} text
 * @param {View[]} views
 */
export function outcome(line, text, views, hasFailed = false) {
  const shown = views.length > 0 ? views.map(draw) : [text && draw({ kind: "text", text })];
  return shown.some(Boolean) ? el("div", hasFailed ? "shown failed" : "shown", el("code", "hint", exact(line), hasFailed && " failed"), ...shown) : undefined;
}

/**
 * The cell of an event that looks the same live and in the history.
 * @param {Happening} event
 */
export function aside(event) {
  switch (event.type) {
    case "view_shown":
      return el("div", "shown", draw(event.view));
    case "notice":
      return note(event.message, "warning");
    case "remark":
      return note(event.message);
    case "command_finished":
      return outcome(event.line, event.text, event.views, event.has_failed);
    default:
      return undefined;
  }
}

/** @param {Happening[]} entries whole turns */
export function history(entries) {
  const cells = document.createDocumentFragment();
  /** @type {Map<string, Card>} */
  const cards = new Map();
  for (const entry of entries) {
    for (const cell of cellsOf(entry, cards)) {
      if (!cell) continue;
      cell.dataset.seq = entry.seq;
      appendCell(cells, cell);
    }
  }
  return cells;
}

/**
 * @param {Happening} entry
 * @param {Map<string, Card>} cards
 * @returns {(HTMLElement | "" | undefined)[]}
 */
function cellsOf(entry, cards) {
  switch (entry.type) {
    case "user_message":
      return [userMessage(entry.text, entry.content_blocks)];
    case "assistant_message":
      return [entry.reasoning && reasoning(el("p", "verbatim", entry.reasoning)), entry.text && markdown(entry.text)];
    case "tool_requested": {
      const card = new Card(entry.call, entry.caption);
      cards.set(entry.call.id, card);
      return [card.element];
    }
    case "tool_finished":
      cards.get(entry.result.call_id)?.finish(entry.result);
      cards.delete(entry.result.call_id);
      return [];
    case "permission_checked":
      return [decision(entry.outcome, { tool: entry.tool, reason: entry.reason })];
    case "compaction":
      return [folded("Older messages were summarised", markdown(entry.summary))];
    case "turn_ended":
      for (const card of cards.values()) card.abandon();
      cards.clear();
      return [ending(entry)];
    default:
      return [aside(entry)];
  }
}

/** @param {Happening} entry */
function ending({ outcome, message }) {
  if (outcome === "interrupted") return setback(message ?? "CLAT ended before this turn did.", "warning");
  if (!message) return outcome === "cancelled" ? note("Stopped.") : undefined;
  const cell = setback(message, "error");
  // An old failure is no news.
  cell.firstElementChild?.removeAttribute("role");
  return cell;
}
