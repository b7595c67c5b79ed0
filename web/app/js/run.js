// Draws a run's events as they come.

import { begin, hear } from "./activity.js";
import { Card } from "./card.js";
import { aside, decision, note, reasoning, setback, userMessage } from "./cells.js";
import { el } from "./dom.js";
import { Prose } from "./markup.js";
import { add } from "./transcript.js";
import { short } from "./words.js";

/** @import {Approval, Happening} from "./types.js" */

export class Run {
  isRunning = false;
  isCompacting = false;
  /** @type {Map<string, Card>} */
  #cards = new Map();
  /** What the present request has streamed, which a retry takes back.
   * @type {{prose?: Prose, reasoning?: HTMLElement}} */
  #reply = {};
  /** @type {Map<string, Approval>} */
  #questions = new Map();

  constructor() {
    begin("");
  }

  /** @param {Happening} event */
  take(event) {
    switch (event.type) {
      case "run_started":
        this.isRunning = true;
        begin("Starting…");
        return add(userMessage(event.prompt, event.content_blocks));
      case "steering_applied":
        return add(userMessage(event.text, event.content_blocks));
      case "model_requested":
        return begin("Thinking…", true);
      case "model_stream":
        return this.#stream(event.event);
      case "model_responded":
        return this.#endReply();
      case "tool_requested":
        return this.#request(new Card(event.call, event.caption));
      case "tool_started":
        return this.#start(event.call_id);
      case "tool_output":
        return this.#cards.get(event.call_id)?.print(event.text);
      case "tool_finished":
        this.#cards.get(event.result.call_id)?.finish(event.result);
        return void this.#cards.delete(event.result.call_id);
      case "approval_requested":
        this.#questions.set(event.request.id, event.request);
        return begin(this.isRunning ? "Waiting for you" : "");
      case "approval_resolved": {
        const request = this.#questions.get(event.id);
        const cell = request && decision(event.outcome, request);
        begin(this.isRunning ? "Working…" : "");
        return cell && add(cell);
      }
      case "compaction_started":
        this.isCompacting = true;
        return begin("Summarising older messages…");
      case "compaction_finished":
        return this.#endCompaction(note(`Compacted from ${short(event.tokens_before)} tokens to ${short(event.tokens_after)}.`));
      case "compaction_failed":
        return this.#endCompaction(note(event.message, "warning"));
      case "run_completed":
        return this.#end();
      case "run_cancelled":
        return this.#end(note("Stopped."));
      case "run_failed":
        return this.#end(setback(event.message, "error"));
      default: {
        const cell = aside(event);
        return cell && add(cell);
      }
    }
  }

  /** @param {Happening} event */
  #stream(event) {
    const reply = this.#reply;
    hear();
    if (event.type === "text_delta" || event.type === "refusal_delta") {
      if (!reply.prose) add((reply.prose = new Prose()).element);
      reply.prose.add(event.delta);
      hear("Writing…");
    } else if (event.type === "reasoning_delta") {
      if (!reply.reasoning) add(reasoning((reply.reasoning = el("p", "verbatim"))));
      reply.reasoning.append(event.delta);
    } else if (event.type === "retry_scheduled") {
      reply.prose?.element.remove();
      reply.reasoning?.parentElement?.remove();
      this.#reply = {};
      begin(`${event.failure.message} ${event.delay_ms > 0 ? `Retry ${event.retry} in ${Math.ceil(event.delay_ms / 1000)} s…` : ""}`);
    } else if (event.type === "retry_started") {
      begin(`Thinking, after retry ${event.retry}…`, true);
    }
  }

  /** @param {Card} card */
  #request(card) {
    this.#cards.set(card.call.id, card);
    add(card.element);
  }

  /** @param {string} callId */
  #start(callId) {
    const card = this.#cards.get(callId);
    if (!card) return;
    card.mark("running");
    begin(`${card.caption.doing} ${card.caption.subject}`.trimEnd());
  }

  #endReply() {
    this.#reply.prose?.finish();
    this.#reply = {};
  }

  /** @param {HTMLElement} remark */
  #endCompaction(remark) {
    this.isCompacting = false;
    add(remark);
    begin("");
  }

  /** @param {HTMLElement} [remark] */
  #end(remark) {
    this.#endReply();
    for (const card of this.#cards.values()) card.abandon();
    this.#cards.clear();
    this.isRunning = this.isCompacting = false;
    if (remark) add(remark);
    begin("");
  }
}
