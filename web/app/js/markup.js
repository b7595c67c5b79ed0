// Markdown and code. The server parses them into trees, in batches; the text stands in until then.

import { call } from "./api.js";
import { button, coalesced, el, exact, fill, scrollable } from "./dom.js";

/** @typedef {string | [string, Record<string, string>, ...any[]]} Tree */
/** @typedef {{nodes: Tree[], open_nodes?: Tree[], rest?: string}} Rendered */
/** @typedef {() => {item: {text: string, language?: string, growing?: boolean}, apply: (rendered: Rendered) => void}} Job */

const TAGS = "a blockquote br code del em hr li ol p pre span strong table td th tr ul".split(" ");
const MAX_BATCH_CHARS = 500_000;

/** @type {Set<Job>} */
const waiting = new Set();
/** @type {(() => void)[]} */
const watchers = [];

const flush = coalesced(async () => {
  // Lets a whole page of history join one batch.
  await Promise.resolve();
  try {
    while (waiting.size > 0) {
      const batch = [];
      let size = 0;
      for (const job of waiting) {
        waiting.delete(job);
        const taken = job();
        batch.push(taken);
        if ((size += taken.item.text.length) > MAX_BATCH_CHARS) break;
      }
      const { items } = await call("markup.render", { items: batch.map(({ item }) => item) });
      batch.forEach(({ apply }, index) => apply(items[index]));
    }
  } finally {
    for (const resolve of watchers.splice(0)) resolve();
  }
});

/** Resolves once all that has been asked for is drawn. */
export function drawn() {
  flush();
  return new Promise((resolve) => watchers.push(() => resolve(undefined)));
}

/** Markdown that may still be arriving. */
export class Prose {
  element = el("div", "prose");
  #open = el("div");
  #text = "";
  /** Where the blocks that can still change begin. */
  #settled = 0;
  #isWhole = false;

  /** @type {Job} */
  #job = () => {
    const [start, end, growing] = [this.#isWhole ? 0 : this.#settled, this.#text.length, !this.#isWhole];
    const apply = (/** @type {Rendered} */ { nodes, open_nodes = [], rest = "" }) => {
      if (!growing) return void fill(this.element, ...nodes.map(build));
      this.element.append(...nodes.map(build), fill(this.#open, ...open_nodes.map(build)));
      this.#settled = end - rest.length;
    };
    return { item: { text: this.#text.slice(start).toWellFormed(), growing }, apply };
  };

  /** @param {string} delta */
  add(delta) {
    this.#text += delta;
    enqueue(this.#job);
    return this;
  }

  finish() {
    this.#isWhole = true;
    if (!this.element.hasChildNodes()) fill(this.element, el("p", "verbatim", this.#text));
    enqueue(this.#job);
    return this.element;
  }
}

/** @param {string} text */
export function markdown(text) {
  return new Prose().add(text).finish();
}

/**
 * @param {string} language
 * @param {string} text
 */
export function code(language, text) {
  const holder = el("div", {}, build(["pre", {}, text]));
  enqueue(() => ({ item: { text, language }, apply: ({ nodes }) => void fill(holder, ...nodes.map(build)) }));
  return holder;
}

/** @param {Job} job */
function enqueue(job) {
  waiting.add(job);
  flush();
}

/**
 * @param {Tree} tree
 * @returns {Node}
 */
export function build(tree) {
  if (typeof tree === "string") return new Text(exact(tree));
  const [tag, { href, start, title, class: className }, ...children] = tree;
  const element = fill(document.createElement(TAGS.includes(tag) ? tag : "span"));
  for (const child of children) element.append(build(child));
  if (className) element.className = className;
  if (title) element.title = title;
  if (start !== undefined) element.setAttribute("start", start);
  if (href) Object.assign(element, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  if (tag === "table") return scrollable(el("div", "table", element));
  return tag === "pre" ? el("div", "code", scrollable(element), copier(element)) : element;
}

/** @param {HTMLElement} source */
function copier(source) {
  const copy = async () => {
    await navigator.clipboard.writeText(source.textContent ?? "");
    fill(control, "Copied");
    setTimeout(() => fill(control, "Copy"), 1500);
  };
  const control = button("Copy", copy, "copy");
  return control;
}
