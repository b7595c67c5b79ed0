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

/**
 * Text that is set again loses its selection, and is read out again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) fill(element, text);
}

/**
 * A file's name, with its folder below. Nothing is cut, since two paths may differ anywhere.
 * @param {string} path
 */
export function fileName(path) {
  const nameStart = path.lastIndexOf("/") + 1;
  return el("span", "grow path", exact(path.slice(nameStart)), nameStart > 0 && el("small", {}, exact(path.slice(0, nameStart))));
}

/** @param {HTMLTextAreaElement} field */
export function fitHeight(field) {
  field.style.height = "auto";
  // One that is not on the screen has no height to go by.
  if (field.scrollHeight > 0) field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
}

/**
 * On a touch screen, Enter alone makes a new line.
 * @param {KeyboardEvent} event
 */
export function isSendKey({ key, keyCode, isComposing, shiftKey, altKey, ctrlKey, metaKey }) {
  if (key !== "Enter" || shiftKey || altKey || isComposing || keyCode === 229) return false;
  return ctrlKey || metaKey || !matchMedia("(pointer: coarse)").matches;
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
