// Slash commands. One may wait for a form, start a run, give a prompt back, or lead to another session.

import { go, here } from "./address.js";
import { call } from "./api.js";
import { note, outcome } from "./cells.js";
import { sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { changeDraft, discardImages, draftOf, restoreDraft } from "./drafts.js";
import * as questions from "./questions.js";
import { discardUploads, downloaded, uploaded, whileShown } from "./sending.js";
import { add, follow } from "./transcript.js";

/** @import {DraftImage} from "./drafts.js" */

/**
 * Each as its session's id and its line.
 * @type {Set<string>}
 */
const running = new Set();

/**
 * Runs it in the tab's session, and resolves to whether it was taken. Images go back into the draft unless it starts a run.
 * @param {string} line
 * @param {DraftImage[]} images
 */
export async function runCommand(line, images = []) {
  const session = sessionId();
  const key = `${session} ${line}`;
  // A second one would put a second wizard behind the first.
  if (running.has(key)) {
    restoreDraft(session, { text: "", images });
    questions.focus();
    return true;
  }
  running.add(key);
  follow();
  try {
    await showResult(session, line, await request(session, line, images));
    return true;
  } catch (error) {
    const problem = `${line}: ${/** @type {Error} */ (error).message}`;
    if (session === sessionId() && here().screen === "conversation") add(note(problem, "error"));
    else attempt(Promise.reject(new Error(problem)));
    return false;
  } finally {
    running.delete(key);
  }
}

/**
 * Runs what was typed. If it is refused, the line comes back to be mended.
 * @param {string} line
 * @param {DraftImage[]} images
 */
export async function runTyped(line, images) {
  const session = sessionId();
  const wasTaken = await runCommand(line, images);
  if (!wasTaken && !draftOf(session).text) changeDraft(session, { text: line });
}

/**
 * @param {string} session_id
 * @param {string} command
 * @param {DraftImage[]} images
 */
async function request(session_id, command, images) {
  const message = { text: command, images };
  let uploads, result;
  try {
    uploads = images.length > 0 ? await whileShown(session_id, message, uploaded(session_id, message)) : {};
    result = await questions.expectingForms(call("command.run", { session_id, command, defer_sequel: true, ...uploads }));
    return result;
  } finally {
    if (result?.started_run) {
      discardImages(images);
    } else {
      restoreDraft(session_id, { text: "", images });
      discardUploads(session_id, uploads?.attachments);
    }
  }
}

/**
 * @param {string} origin the session that it was run in
 * @param {string} line
 * @param {any} result
 */
async function showResult(origin, line, { text, views, is_announced, has_failed, session_id = origin, returned_prompt = "", returned_images = [], sequel }) {
  const images = (await attempt(downloaded(session_id, returned_images))) ?? [];
  discardUploads(session_id, returned_images.map((/** @type {{id: string}} */ { id }) => id));
  restoreDraft(session_id, { text: returned_prompt, images });
  // Someone who has gone elsewhere meanwhile is not fetched back.
  if (session_id !== origin && origin === sessionId()) await go({ screen: "conversation", id: session_id });
  if (session_id !== sessionId()) {
    if (sequel) await call("command.run", { session_id, command: sequel });
    return;
  }
  const cell = !is_announced && outcome(line, text, views, has_failed);
  if (cell) add(cell);
  if (sequel) await runCommand(sequel);
}

addEventListener("command", (event) => runCommand(/** @type {CustomEvent<string>} */ (event).detail));
