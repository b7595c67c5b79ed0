// The questions of the tab's session, which wait above the composer. Only a form that the user has
// just asked for takes the focus, so no key that was meant for a message answers one.

import { byId } from "./dom.js";
import { ARMING_MS, focusCard } from "./question.js";

const NEXT_STEP_MS = 2000;
const [list, message] = [byId("questions"), byId("message", HTMLTextAreaElement)];

/** @type {Map<string, HTMLElement>} */
const shown = new Map();
let filledInAt = -Infinity;
/** The user's commands that have not ended. */
let commands = 0;

export function count() {
  return shown.size;
}

export function hasForm() {
  return list.querySelector(".form") !== null;
}

/**
 * Returns whether it is new.
 * @param {string} id
 * @param {() => HTMLElement} makeCard
 */
export function ask(id, makeCard) {
  const known = shown.get(id);
  if (known) {
    delete known.dataset.doubted;
    return false;
  }
  const card = list.appendChild(makeCard());
  shown.set(id, card);
  const isAwaited = commands > 0 || performance.now() - filledInAt < NEXT_STEP_MS;
  if (isAwaited && card.matches(".form") && shown.size === 1 && !message.value) focusCard(card);
  return true;
}

/** After a reconnect the server repeats those that still wait, and what was typed into them stays. */
export function doubt() {
  for (const [id, card] of shown) {
    card.dataset.doubted = "";
    setTimeout(() => "doubted" in card.dataset && resolve(id), ARMING_MS);
  }
}

/** @param {string} id */
export function resolve(id) {
  const card = shown.get(id);
  if (card?.contains(document.activeElement)) (message.checkVisibility() ? message : byId("review-files")).focus({ preventScroll: true });
  card?.remove();
  shown.delete(id);
}

export function clear() {
  for (const id of shown.keys()) resolve(id);
}

export function focus() {
  focusCard(list.firstElementChild);
}

/**
 * A form that comes before `command` has ended is taken to be its own.
 * @template Result
 * @param {Promise<Result>} command
 */
export function expectingForms(command) {
  commands += 1;
  return command.finally(() => (commands -= 1));
}

list.addEventListener("answering", ({ target }) => {
  if (target instanceof Element && target.matches(".form")) filledInAt = performance.now();
});
