// Keeps the keyboard's place while the page changes around it.

import { fill } from "./dom.js";

const CONTROLS = "a[href], button:enabled, input:enabled, select:enabled, textarea:enabled";

/**
 * Replaces what `holder` has, unless it would look the same: what is drawn again loses a click that is under way.
 * @param {HTMLElement} holder
 * @param {HTMLElement[]} children
 * @param {HTMLElement} [fallback] as for `keepingFocus`
 */
export function redraw(holder, children, fallback) {
  const isSame = children.length === holder.children.length && children.every((child, index) => child.isEqualNode(holder.children[index]));
  if (!isSame) keepingFocus(holder, () => fill(holder, ...children), fallback);
}

/**
 * If `change` takes the focused control away, the focus goes to the one with its `data-key`, or else to a neighbour.
 * @param {HTMLElement} holder
 * @param {() => unknown} change
 * @param {HTMLElement} [fallback] takes the focus if no control is left
 */
export function keepingFocus(holder, change, fallback) {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLElement) || !holder.contains(focused)) return void change();
  const index = controls(holder).indexOf(focused);
  change();
  if (document.activeElement === focused) return;
  const now = controls(holder);
  const same = focused.isConnected ? focused : now.find(({ dataset }) => dataset.key && dataset.key === focused.dataset.key);
  (same ?? now[index] ?? now.at(-1) ?? fallback)?.focus({ preventScroll: true });
}

/**
 * @template {HTMLElement} Control
 * @param {string} key
 * @param {Control} control
 */
export function keyed(key, control) {
  control.dataset.key = key;
  return control;
}

/**
 * Lets Up and Down move between the items of a list.
 * @param {HTMLElement} list
 * @param {string} selector
 * @param {HTMLElement} [above] where Up leads from the first
 */
export function moveByArrows(list, selector, above) {
  list.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step || !(event.target instanceof Element)) return;
    event.preventDefault();
    const items = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
    const row = event.target.closest("li");
    const next = items.findIndex((item) => row?.contains(item)) + step;
    (next < 0 ? above : items[next])?.focus();
  });
}

/**
 * Makes `holder` have these children in this order. The one with the focus is never moved, since that would blur it.
 * @param {HTMLElement} holder
 * @param {HTMLElement[]} children
 */
export function arrange(holder, children) {
  const wanted = new Set(/** @type {Element[]} */ (children));
  for (const child of [...holder.children]) {
    if (!wanted.has(child)) child.remove();
  }
  const focused = document.activeElement;
  let next = holder.firstElementChild;
  for (const child of children) {
    if (child === next || (child.parentNode === holder && child.contains(focused))) next = child.nextElementSibling;
    else holder.insertBefore(child, next);
  }
}

/** @param {HTMLElement} holder */
function controls(holder) {
  return /** @type {HTMLElement[]} */ ([...holder.querySelectorAll(CONTROLS)]);
}
