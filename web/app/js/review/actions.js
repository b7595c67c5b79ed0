// What a review leads to: a revert, which can be taken back, and comments that become a prompt.

import { go, here } from "../address.js";
import { call } from "../api.js";
import { sessionId } from "../current.js";
import { attempt } from "../dialog.js";
import { button, byId, el, exact, fill, setText } from "../dom.js";
import { deliver } from "../sending.js";
import { follow } from "../transcript.js";
import { counted } from "../words.js";
import { commentsOf, removeComments } from "./comments.js";

const [sendButton, outcome] = [byId("send-comments", HTMLButtonElement), byId("review-outcome")];

let isRunning = false;
/**
 * The sessions in which a revert or a sending is under way. A revert may wait long for an approval.
 * @type {Set<string>}
 */
const busy = new Set();

/** @param {boolean} value */
export function setRunning(value) {
  if (isRunning === value) return;
  isRunning = value;
  byId("review").classList.toggle("running", value);
  if (isRunning) forgetRevert();
}

/** After a turn or another command, `/redo` may no longer mean the latest revert. */
export function forgetRevert() {
  fill(outcome);
}

export function showActions() {
  const count = written().length;
  setText(sendButton, count > 0 ? `Send ${counted(count, "comment")}` : "Send comments");
  sendButton.disabled = count === 0;
}

/**
 * @param {string} path
 * @param {string} [hunk]
 */
export async function revert(path, hunk) {
  const session_id = sessionId();
  const reverted = await alone(() => call("review.revert", { session_id, path, hunk }));
  if (reverted) report(session_id, reverted.text, button("Bring it back", () => redo(session_id)));
}

/** @param {string} session_id */
async function redo(session_id) {
  const redone = await alone(() => call("command.run", { session_id, command: "/redo" }));
  if (!redone) return;
  if (outcome.contains(document.activeElement)) byId("review-files").focus({ preventScroll: true });
  report(session_id, redone.text);
  dispatchEvent(new Event("redone"));
}

async function sendComments() {
  const session_id = sessionId();
  const sent = written().sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  const comments = sent.map(({ path, line, side, code, text }) => ({ path, line, side, code, text: text.trim() }));
  const { text } = await call("review.prompt", { session_id, comments });
  await deliver(session_id, { text, images: [] });
  const blank = commentsOf(session_id).filter((comment) => !comment.text.trim());
  removeComments(session_id, [...sent, ...blank].map(({ id }) => id));
  if (session_id !== sessionId() || here().screen !== "review") return;
  await go({ screen: "conversation", id: session_id });
  follow();
}

function written() {
  return commentsOf(sessionId()).filter(({ text }) => text.trim());
}

/**
 * Resolves to nothing if it has failed, or if something else is under way.
 * @template Result
 * @param {() => Promise<Result>} work
 */
async function alone(work) {
  const session = sessionId();
  if (busy.has(session)) return undefined;
  busy.add(session);
  const result = await attempt(work());
  busy.delete(session);
  return result;
}

/**
 * @param {string} session
 * @param {string} text
 * @param {HTMLElement} [control]
 */
function report(session, text, control) {
  if (session !== sessionId()) return;
  fill(outcome, el("span", { className: "cut", title: exact(text) }, exact(text.split("\n")[0])), control);
}

sendButton.onclick = () => alone(sendComments);
