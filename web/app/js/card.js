// One tool call: a line that says what was done to what, and its output below.

import { el, exact, fill, scrollable } from "./dom.js";
import { gallery } from "./images.js";
import { draw, printed } from "./views.js";

/** @import {Caption, ToolCall, ToolResult} from "./types.js" */

const LIVE_CHARS = 16_000;
const NEAR_END = 20;

export class Card {
  #state = el("span", { className: "state", role: "img", ariaLabel: "waiting" });
  #verb = el("strong");
  #summary = el("span", "summary");
  #body = el("div", "body");
  #live = scrollable(el("pre", "terminal"));
  #output = "";

  /**
   * @param {ToolCall} call
   * @param {Caption} caption
   */
  constructor(call, caption = { doing: call.name, done: call.name, subject: "" }) {
    this.call = call;
    this.caption = caption;
    const subject = el("span", { className: "subject", title: exact(caption.subject) }, exact(caption.subject));
    const heading = el("summary", {}, this.#state, fill(this.#verb, exact(caption.doing)), subject, this.#summary);
    this.element = el("details", caption.is_lookup ? "card lookup" : "card", heading, this.#body);
  }

  /** @param {"running" | "done" | "failed" | "stopped"} state */
  mark(state) {
    this.element.dataset.state = this.#state.ariaLabel = state;
    this.element.dispatchEvent(new Event("marked", { bubbles: true }));
  }

  /** Its run has ended without a result for it. */
  abandon() {
    fill(this.#summary, "Stopped");
    this.mark("stopped");
  }

  /** @param {string} text */
  print(text) {
    if (!this.#output) this.element.open = true;
    this.#output = (this.#output + text).slice(-LIVE_CHARS);
    if (!this.#live.parentNode) fill(this.#body, this.#live);
    const { scrollTop, scrollHeight, clientHeight } = this.#live;
    // Someone who has scrolled up is reading.
    const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END;
    fill(this.#live, printed(this.#output)).scrollTop = isAtEnd ? this.#live.scrollHeight : scrollTop;
  }

  /** @param {ToolResult} result */
  finish({ is_error, facts, summary, output, views = [], content_blocks }) {
    const hasFailed = Boolean(is_error || facts?.exit_code || facts?.has_failed);
    const images = gallery(content_blocks);
    // A call that was refused has not done what it set out to.
    if (!is_error) fill(this.#verb, exact(this.caption.done));
    // An error's whole text is right below.
    const isRepeated = is_error && views.length === 0 && output.startsWith(summary.replace(/…$/, ""));
    const remark = exact(isRepeated ? "Failed" : summary.replace(`${this.caption.done} ${this.caption.subject} `, ""));
    fill(this.#summary, remark).title = remark;
    this.element.open = hasFailed || Boolean(images) || views.some((view) => view.kind === "diff");
    this.mark(hasFailed ? "failed" : "done");
    const drawBody = () => {
      const given = scrollable(el("pre", {}, exact(JSON.stringify(this.call.arguments, null, 2))));
      const shown = views.length > 0 ? views.map(draw) : [draw({ kind: "terminal", text: output })];
      fill(this.#body, ...shown, images, el("details", "aside", el("summary", {}, "Arguments"), given));
      for (const printout of this.#body.querySelectorAll(".terminal")) printout.scrollTop = views.length > 0 ? printout.scrollHeight : 0;
    };
    // Most are never opened.
    if (this.element.open) return drawBody();
    this.element.ontoggle = () => {
      if (!this.element.open) return;
      this.element.ontoggle = null;
      drawBody();
    };
  }
}
