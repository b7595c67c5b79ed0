// Follows one session: by its event stream while the tab has a slot for one, and otherwise by polling.

import { Refusal, call, events } from "./api.js";
import { claimSlot, onSlotGained, slot } from "./slots.js";

/** @import {Info} from "./types.js" */
/**
 * @typedef {object} Listener
 * @property {(name: string, data: any) => void} take gets each frame. A connection starts over with `replay.begin`.
 * @property {(info: Info) => void} glance gets the session's status while there is no stream.
 * @property {(refusal?: Refusal) => void} report gets why the session cannot be reached, or nothing once it can.
 */

const RETRY_MS = 1000;
const HIDDEN_POLL_MS = 3000;
/** The server says something every 15 seconds. */
const SILENCE_MS = 40_000;

let following = new AbortController();
let wake = () => {};
onSlotGained(() => wake());

/**
 * It goes on until it is called again.
 * @param {string} session_id
 * @param {Listener} listener
 * @param {boolean} isOpen whether the server has just opened the session
 */
export async function follow(session_id, listener, isOpen) {
  following.abort();
  following = new AbortController();
  const { signal } = following;
  claimSlot();
  /** How far the session had come before the latest connection, which has drawn at least that much. */
  let drawn = "";
  for (let mustAsk = !isOpen; !signal.aborted; mustAsk = true) {
    try {
      if (mustAsk || slot().aborted) {
        /** @type {Info} */
        const info = await call("workbench.info", { session_id });
        if (signal.aborted) return;
        listener.report();
        if (progress(info) !== drawn) claimSlot();
        if (slot().aborted) listener.glance(info);
        else drawn = progress(info);
      }
      if (!slot().aborted) await listen(session_id, listener, AbortSignal.any([signal, slot()]));
    } catch (error) {
      if (!(error instanceof Refusal)) reportError(error);
      else if (!signal.aborted) listener.report(error);
    }
    if (!signal.aborted) await pause(document.hidden ? HIDDEN_POLL_MS : RETRY_MS);
  }
}

/** @param {Info} info */
function progress({ session, permission }) {
  return JSON.stringify([session.state, session.last_activity_ms, session.title, permission.mode]);
}

/**
 * Gaining a slot cuts it short.
 * @param {number} ms
 */
function pause(ms) {
  return new Promise((resolve) => {
    wake = () => resolve(undefined);
    setTimeout(wake, ms);
  });
}

/**
 * Resolves when the stream has ended, for whatever reason. The next request finds out which.
 * @param {string} session_id
 * @param {Listener} listener
 * @param {AbortSignal} signal
 */
async function listen(session_id, listener, signal) {
  const ending = new AbortController();
  const body = await events(session_id, AbortSignal.any([signal, ending.signal])).catch(() => undefined);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = ""; reader; ) {
      const silence = setTimeout(() => ending.abort(), SILENCE_MS);
      const chunk = await reader.read().catch(() => undefined);
      clearTimeout(silence);
      if (!chunk || chunk.done || signal.aborted) return;
      const frames = (rest + chunk.value).split("\n\n");
      rest = frames.pop() ?? "";
      for (const [name, data] of frames.map((frame) => frame.split("\n"))) {
        if (data) listener.take(name.slice("event: ".length), JSON.parse(data.slice("data: ".length)));
      }
    }
  } finally {
    ending.abort();
  }
}
