// Messages on their way to a session. What cannot be sent goes back into that session's draft.

import { Refusal, attachment, call, isPaired, upload } from "./api.js";
import { sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { byId, el, exact, fill } from "./dom.js";
import { bytesOf, discardImages, keepImage, restoreDraft } from "./drafts.js";
import { counted } from "./words.js";

/** @import {Draft, DraftImage} from "./drafts.js" */
/** @import {Image} from "./types.js" */
/** @typedef {{draft_scope_id?: string, attachments?: string[]}} Uploads */

/**
 * What has been sent off and has not arrived, with the number of its images that have.
 * @type {Map<Draft, {session: string, uploaded: number}>}
 */
const underWay = new Map();
/**
 * The `client_message_id`s of this tab's messages.
 * @type {Set<string>}
 */
const ownIds = new Set();
/** Messages go one at a time, in the order that they were written. */
let queue = Promise.resolve();
/**
 * One that may have arrived though its answer did not. Sending it again repeats its id.
 * @type {{key: string, parameters: Uploads & {client_message_id: string}} | undefined}
 */
let doubtful;

/**
 * @param {string} session
 * @param {Draft} message
 */
export function send(session, message) {
  const giveBack = (/** @type {unknown} */ error) => {
    restoreDraft(session, message);
    throw error;
  };
  const sent = queue.then(() => attempt(deliver(session, message).catch(giveBack)));
  queue = whileShown(session, message, sent);
}

/**
 * It starts a run, or steers the one that is under way.
 * @param {string} session_id
 * @param {Draft} message
 */
export async function deliver(session_id, message) {
  const key = JSON.stringify([session_id, message]);
  if (doubtful?.key !== key) doubtful = { key, parameters: { client_message_id: crypto.randomUUID(), ...(await uploaded(session_id, message)) } };
  const { parameters } = doubtful;
  ownIds.add(parameters.client_message_id);
  try {
    await call("message.send", { ...parameters, session_id, text: message.text });
    doubtful = undefined;
    discardImages(message.images);
  } catch (error) {
    if (error instanceof Refusal && error.code !== "offline") {
      doubtful = undefined;
      discardUploads(session_id, parameters.attachments);
    }
    throw error;
  }
}

/** @param {string} messageId as the server has it, which ends in the client's */
export function isOwnMessage(messageId) {
  return [...ownIds].some((ending) => messageId.endsWith(ending));
}

/**
 * Uploads a message's images, and resolves to the parameters that name them.
 * @param {string} session_id
 * @param {Draft} message
 * @returns {Promise<Uploads>}
 */
export async function uploaded(session_id, message) {
  if (message.images.length === 0) return {};
  const { draft_scope_id } = await call("draft.open", { session_id, client_draft_id: crypto.randomUUID() });
  /** @type {string[]} */
  const attachments = [];
  try {
    // One at a time, since the browser's connections are few.
    for (const image of message.images) {
      const { upload_id } = await upload(draft_scope_id, image.name, await bytesOf(image));
      attachments.push(upload_id);
      if (underWay.has(message)) underWay.set(message, { session: session_id, uploaded: attachments.length });
      showSending();
    }
  } catch (error) {
    discardUploads(session_id, attachments);
    throw error;
  }
  return { draft_scope_id, attachments };
}

/**
 * Each send uploads anew, so what the server still holds would only use up its room for an hour.
 * @param {string} session_id
 * @param {string[]} ids
 */
export function discardUploads(session_id, ids = []) {
  for (const upload_id of ids) call("draft.discard", { session_id, upload_id }).catch(() => {});
}

/**
 * Makes the images of a message that the server gives back fit for a draft.
 * @param {string} session
 * @param {{image: Image}[]} images
 * @returns {Promise<DraftImage[]>}
 */
export function downloaded(session, images) {
  return Promise.all(images.map(async ({ image }) => keepImage(image.display_name ?? "image", await attachment(session, image.attachment_id))));
}

/**
 * Shows above the composer that a message is being sent, until `work` has ended.
 * @template Result
 * @param {string} session
 * @param {Draft} message
 * @param {Promise<Result>} work
 */
export async function whileShown(session, message, work) {
  underWay.set(message, { session, uploaded: 0 });
  showSending();
  try {
    return await work;
  } finally {
    underWay.delete(message);
    showSending();
  }
}

export function showSending() {
  const own = [...underWay].filter(([, { session }]) => session === sessionId());
  const rows = own.map(([{ text, images }, { uploaded }]) => {
    const progress = images.length > 1 && uploaded < images.length ? ` (${uploaded + 1} of ${images.length})` : "";
    const what = images.length > 0 ? `Sending ${counted(images.length, "image")}${progress}… ` : "Sending… ";
    return el("li", "cut", el("strong", {}, what), exact(text));
  });
  fill(byId("sending"), ...rows);
}

addEventListener("beforeunload", (event) => {
  const isUploading = [...underWay].some(([{ images }, { uploaded }]) => uploaded < images.length);
  if (isUploading && isPaired()) event.preventDefault();
});
