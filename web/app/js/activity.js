// What the run is doing, and for how long it has been at it.

import { byId, exact, setText } from "./dom.js";
import { duration } from "./words.js";

const SHOWN_FROM_MS = 2000;
const LONG_SILENCE_MS = 30_000;
const [activity, clock] = [byId("activity"), byId("clock")];

let since = 0;
/**
 * When the model last sent anything, while it is being waited for.
 * @type {number | undefined}
 */
let heardAt;

/**
 * Starts the clock anew.
 * @param {string} text empty once nothing is under way
 */
export function begin(text, isModel = false) {
  since = Date.now();
  heardAt = isModel ? since : undefined;
  setText(activity, exact(text));
  tick();
}

/**
 * The model has sent something, and the clock goes on.
 * @param {string} [text]
 */
export function hear(text) {
  heardAt = Date.now();
  if (text) setText(activity, text);
}

/**
 * Events have no times, so after a reload the clock starts from the session's last entry.
 * @param {number} time
 */
export function backdate(time) {
  if (heardAt === since) heardAt = Math.min(since, time);
  since = Math.min(since, time);
  tick();
}

function tick() {
  const now = Date.now();
  const silence = now - (heardAt ?? now);
  if (!activity.textContent || now - since < SHOWN_FROM_MS) setText(clock, "");
  else if (silence >= LONG_SILENCE_MS) setText(clock, `The model has sent nothing for ${duration(silence)}.`);
  else setText(clock, duration(now - since));
}

setInterval(tick, 500);
