// The images of the message that is being written. They are uploaded as it is sent,
// so they stay with it if the session changes or the server restarts meanwhile.

import { call, upload } from "./api.js";
import { button, byId, el } from "./dom.js";
import { icon } from "./icons.js";

const MAX_BYTES = 32 << 20;
const tray = byId("drafts");

/** @type {Map<File, HTMLElement>} */
const held = new Map();

/** @param {Iterable<File>} files */
export async function attach(files) {
  const problems = [...files].flatMap((file) => hold(file) ?? []);
  if (problems.length > 0) throw new Error(problems.join(" "));
}

/**
 * Returns why not, if it cannot be attached.
 * @param {File} file
 */
function hold(file) {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(file.type)) return `${file.name} is not a PNG, JPEG, GIF or WebP image.`;
  if (file.size > MAX_BYTES) return `${file.name} is over the limit of 32 MiB.`;
  const remove = Object.assign(button(icon("close"), () => drop(file)), { ariaLabel: `Remove ${file.name}` });
  held.set(file, tray.appendChild(el("div", "draft", el("img", { alt: file.name, src: URL.createObjectURL(file) }), remove)));
  return undefined;
}

export function attached() {
  return [...held.keys()];
}

/** @param {File} file */
export function drop(file) {
  URL.revokeObjectURL(held.get(file)?.querySelector("img")?.src ?? "");
  held.get(file)?.remove();
  held.delete(file);
}

/**
 * What a message needs to name these files.
 * @param {File[]} files
 * @param {string} messageId
 * @returns {Promise<{draft_scope_id?: string, attachments?: string[]}>}
 */
export async function uploaded(files, messageId) {
  if (files.length === 0) return {};
  const { draft_scope_id } = await call("draft.open", { client_draft_id: messageId });
  const uploads = await Promise.all(files.map((file) => upload(draft_scope_id, file)));
  return { draft_scope_id, attachments: uploads.map(({ upload_id }) => upload_id) };
}
