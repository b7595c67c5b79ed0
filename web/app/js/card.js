// One tool call: a line that says what it is, and its output below.

import { el, exact, fill, scrollable } from "./dom.js";
import { gallery } from "./images.js";
import { draw, printed } from "./views.js";

/** @import {ToolCall, ToolResult} from "./types.js" */

const LIVE_CHARS = 16_000;
const NEAR_END = 20;

export class Card {
  #state = el("span", { className: "state", role: "img", ariaLabel: "waiting" });
  #summary = el("span", "summary cut");
  #body = el("div", "body");
  #live = scrollable(el("pre", "terminal"));
  #output = "";

  /** @param {ToolCall} call */
  constructor(call) {
    this.call = call;
    const texts = Object.values(call.arguments ?? {}).filter((value) => typeof value === "string");
    const subject = exact(texts.find((text) => !text.includes("\n")) ?? texts[0]?.split("\n")[0] ?? "");
    const heading = el("summary", {}, this.#state, el("strong", {}, call.name), el("span", "subject cut", subject), this.#summary);
    this.element = el("details", "card", heading, this.#body);
  }

  /** @param {"running" | "done" | "failed" | "stopped"} state */
  mark(state) {
    this.element.dataset.state = this.#state.ariaLabel = state;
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
    const [hasFailed, images] = [is_error || Boolean(facts?.exit_code), gallery(content_blocks)];
    this.mark(hasFailed ? "failed" : "done");
    fill(this.#summary, exact(summary));
    const drawBody = () => {
      const given = scrollable(el("pre", {}, exact(JSON.stringify(this.call.arguments, null, 2))));
      const shown = views.length > 0 ? views.map(draw) : [draw({ kind: "terminal", text: output })];
      fill(this.#body, ...shown, images, el("details", "aside", el("summary", {}, "Arguments"), given));
      for (const printout of this.#body.querySelectorAll(".terminal")) printout.scrollTop = views.length > 0 ? printout.scrollHeight : 0;
    };
    this.element.open = hasFailed || Boolean(images) || views.some((view) => view.kind === "diff");
    // Most are never opened.
    if (this.element.open) return drawBody();
    this.element.ontoggle = () => {
      if (!this.element.open) return;
      this.element.ontoggle = null;
      drawBody();
    };
  }
}
