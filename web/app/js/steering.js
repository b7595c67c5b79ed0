// This tab's steering that the model has not had yet.

import { byId, el, exact } from "./dom.js";

/** @typedef {{text: string, files: File[]}} Message */

const queue = byId("queued");

/** One is `inDoubt` if its run may have ended while the connection was down.
 * @type {Map<Message, {row: HTMLElement, inDoubt: boolean}>} */
const waiting = new Map();

/**
 * It is held before it is sent, as its event may come before the answer.
 * @param {Message} message
 * @param {() => Promise<unknown>} send
 */
export async function steer(message, send) {
  const row = el("li", "cut", exact(message.text) || "An image");
  waiting.set(message, { row, inDoubt: false });
  try {
    await send();
  } catch (error) {
    waiting.delete(message);
    throw error;
  }
  if (waiting.has(message)) queue.append(row);
}

/**
 * The oldest with this text, which waits no longer.
 * @param {string} text
 */
export function take(text) {
  const found = [...waiting.keys()].find((message) => message.text === text);
  return found && release(found);
}

/** @param {string[]} saved the user's messages in the history */
export function reconnected(saved) {
  for (const [message, held] of waiting) {
    // One that has no row yet is still being sent.
    if (!held.row.isConnected) continue;
    if (saved.includes(message.text)) release(message);
    else held.inDoubt = true;
  }
}

/** With no run under way, no event will say what became of these. */
export function takeLost() {
  return [...waiting].filter(([, { inDoubt }]) => inDoubt).map(([message]) => release(message));
}

/** @param {Message} message */
function release(message) {
  waiting.get(message)?.row.remove();
  waiting.delete(message);
  return message;
}
