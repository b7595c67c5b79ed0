// One session in the overview. Whatever its text, it keeps its height, so that only its questions move other rows.

import { addressOf } from "../address.js";
import { call } from "../api.js";
import { attempt } from "../dialog.js";
import { button, el, exact, setText } from "../dom.js";
import { arrange } from "../focus.js";
import { approvalCard, formCard } from "../question.js";
import { STATES, cost, distinctEnd, short } from "../words.js";

/** @import {Happening, LiveSession} from "../types.js" */

const MAX_INDENT = 3;

/**
 * @param {Happening} question
 * @returns {string}
 */
export function questionId({ request, form }) {
  return (request ?? form).id;
}

export class Row {
  #id;
  #title = el("a", "name cut");
  #state = el("span", "standing");
  #place = el("span", "place cut");
  #step = el("span", "step cut");
  #cost = el("span", "cost cut");
  #added = el("span", "good");
  #removed = el("span", "bad");
  #lines = el("a", { className: "changed", title: "Review its changes" }, this.#added, " ", this.#removed);
  #stop = button("Stop", () => attempt(call("run.cancel", { session_id: this.#id })), "quiet");
  #questions = el("div", "questions");
  /** @type {Map<string, HTMLElement>} */
  #cards = new Map();

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    this.#title.href = addressOf({ screen: "conversation", id });
    this.#lines.href = addressOf({ screen: "review", id });
    const dot = el("span", "state");
    this.element = el("li", {}, el("div", "facts", dot, this.#title, this.#state, this.#place, this.#step, this.#lines, this.#cost, this.#stop), this.#questions);
    this.element.dataset.id = id;
  }

  /**
   * @param {LiveSession} session
   * @param {string[]} projects those of all rows
   */
  show({ title = "New session", state, has_failed, project = "", branch, worktree, step = "", usage, depth, lines_added, lines_removed }, projects) {
    const isAtWork = state === "running" || state === "waiting";
    const standing = has_failed && !isAtWork ? "failed" : state;
    const tokens = usage.input_tokens + usage.output_tokens;
    const place = [distinctEnd(project, projects), branch ?? (worktree && `worktree ${worktree}`)];
    Object.assign(this.element.dataset, { state: standing, depth: Math.min(depth, MAX_INDENT) });
    setCut(this.#title, `${depth > 0 ? "↳ " : ""}${title}`);
    setText(this.#state, STATES[standing]);
    setCut(this.#place, place.filter(Boolean).join(" · "));
    setCut(this.#step, step);
    setText(this.#cost, cost(usage) ?? (tokens > 0 ? `${short(tokens)} tokens` : ""));
    setText(this.#added, `+${lines_added.toLocaleString("en")}`);
    setText(this.#removed, `−${lines_removed.toLocaleString("en")}`);
    this.#lines.hidden = lines_added + lines_removed === 0;
    if (!isAtWork && document.activeElement === this.#stop) this.#title.focus({ preventScroll: true });
    this.#stop.hidden = !isAtWork;
    this.#stop.ariaLabel = `Stop ${exact(title)}`;
  }

  /**
   * A card stays for as long as its question waits, with whatever has been typed into it.
   * @param {Happening[]} questions
   */
  showQuestions(questions) {
    this.#cards = new Map(questions.map((question) => [questionId(question), this.#cards.get(questionId(question)) ?? this.#makeCard(question)]));
    arrange(this.#questions, [...this.#cards.values()]);
  }

  /** @param {Happening} question */
  #makeCard(question) {
    const card = question.request ? approvalCard(this.#id, question.request) : formCard(this.#id, question.form);
    card.dataset.id = questionId(question);
    return card;
  }
}

/**
 * Text that may not fit can be read whole by pointing at it.
 * @param {HTMLElement} element
 * @param {string} text
 */
function setCut(element, text) {
  setText(element, exact(text));
  element.title = exact(text);
}
