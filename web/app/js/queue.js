// The session's messages that the model has not been given. The server holds them, by id.

import { call } from "./api.js";
import { note } from "./cells.js";
import { sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { button, byId, el, exact, fill } from "./dom.js";
import { discardImages, restoreDraft } from "./drafts.js";
import { discardUploads, downloaded, isOwnMessage } from "./sending.js";
import { add } from "./transcript.js";

/** @import {Queued} from "./types.js" */

const list = byId("queued");

/**
 * What the session had queued as this tab first saw it. That may be from before a reload, so it counts as this tab's.
 * @type {{session: string, ids: string[]}}
 */
let inherited = { session: "", ids: [] };
/**
 * The returned messages that have been dealt with, each with its note if it is another sender's.
 * @type {Map<string, HTMLElement | undefined>}
 */
const returned = new Map();

/** @param {Queued[]} messages all that a new connection finds */
export function resetQueue(messages) {
  if (inherited.session !== sessionId()) inherited = { session: sessionId(), ids: messages.map(({ id }) => id) };
  returned.clear();
  showQueue(messages);
}

/**
 * One of this tab's that was returned goes back into the draft.
 * @param {Queued[]} messages
 */
export function showQueue(messages) {
  const waiting = messages.filter((message) => !message.is_returned);
  fill(list, ...waiting.map(({ text }) => el("li", "cut", el("strong", {}, "Queued: "), exact(text) || "An image")));
  const back = messages.filter((message) => message.is_returned);
  for (const [id, cell] of returned) {
    if (back.some((message) => message.id === id)) continue;
    cell?.remove();
    returned.delete(id);
  }
  const fresh = back.filter(({ id }) => !returned.has(id));
  const mine = fresh.filter(({ id }) => isOwnMessage(id) || inherited.ids.includes(id));
  for (const message of fresh) returned.set(message.id, mine.includes(message) ? undefined : offer(message));
  if (mine.length > 0) attempt(takeBack(mine));
}

/** @param {Queued} message */
function offer(message) {
  const edit = () => {
    byId("message").focus();
    attempt(takeBack([message]));
  };
  const cell = note(`Not sent: ${message.text || "an image"}`, "warning");
  cell.append(" ", button("Edit", edit));
  add(cell);
  return cell;
}

/** @param {Queued[]} messages */
async function takeBack(messages) {
  const session_id = sessionId();
  for (const { id, text, images: queued } of messages.toReversed()) {
    const images = await downloaded(session_id, queued);
    const { message } = await call("message.withdraw", { session_id, id });
    if (message) {
      restoreDraft(session_id, { text, images });
      discardUploads(session_id, queued.map((upload) => upload.id));
    } else {
      discardImages(images);
    }
  }
}
