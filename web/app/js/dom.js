// Elements are made only here, and strings only ever become text.

/** @typedef {Node | string | false | null | undefined} Child */

/** What would hide or reorder the text around it. */
const INVISIBLE = /[^\P{Cc}\n\t]|[\u200b\u2060\u202a-\u202e\u2066-\u2069]/gu;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} [properties] or its classes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/**
 * @template {HTMLElement} [Found=HTMLElement]
 * @param {string} id
 * @param {new () => Found} [kind]
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`the page has no #${id}`);
  return /** @type {Found} */ (found);
}

/**
 * @param {Child} label
 * @param {() => unknown} act
 */
export function button(label, act, className = "") {
  return el("button", { type: "button", className, onclick: act }, label);
}

/**
 * Spells out what cannot be seen, so that what a person reads is what there is.
 * @param {string} text
 */
export function exact(text) {
  const spelt = (/** @type {string} */ found) => `⟨${found.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}⟩`;
  return text.replaceAll("\r\n", "\n").replace(INVISIBLE, spelt);
}

/**
 * @template {HTMLElement} Box
 * @param {Box} box one that may scroll, and so has to take the keyboard
 */
export function scrollable(box) {
  box.tabIndex = 0;
  return box;
}

/** @param {string} text */
export function sentence(text) {
  return text.replace(/^\p{Ll}(?=\p{L}*[\s,])/u, (first) => first.toUpperCase());
}

/** @param {number} count */
export function short(count) {
  return count.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
}

/**
 * Runs `work` once at a time, and once more if it was asked for meanwhile.
 * @param {() => Promise<unknown>} work
 */
export function coalesced(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    for (isRunning = true; isWanted; ) {
      isWanted = false;
      // A lost connection is shown by the event stream.
      await work().catch(() => {});
    }
    isRunning = false;
  };
}
