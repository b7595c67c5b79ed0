// Sessions that have had no prompt. The server keeps nothing of them on disk, so after a restart
// the page makes another like it, and the old address and the draft lead there.

import { call } from "./api.js";
import { hasDraft, moveDraft } from "./drafts.js";
import { Store } from "./store.js";

/** @import {Info} from "./types.js" */
/** @typedef {{project: string, worktree?: string, mode: string, seenAt: number, successor?: string}} Unsaved */

const KEPT_MS = 30 * 86_400_000;

/** @type {Store<Unsaved>} */
const unsaved = new Store("session");

/** @param {Info} info */
export function noteIfUnsaved({ project, session, permission }) {
  const isUnsaved = session.turns === 0 && session.message_count === 0;
  unsaved.set(session.id, isUnsaved ? { project, worktree: session.worktree, mode: permission.mode, seenAt: Date.now() } : undefined);
}

/** @param {string} id */
export function forgetUnsaved(id) {
  unsaved.set(id, undefined);
}

/**
 * Those of a project, the latest first.
 * @param {string} project
 */
export function unsavedSessions(project) {
  const all = unsaved.names().flatMap((id) => {
    const session = unsaved.get(id);
    return session && session.project === project && !session.successor ? { id, ...session } : [];
  });
  return all.sort((a, b) => b.seenAt - a.seenAt);
}

/**
 * The session that takes the place and the draft of one that the server does not know. There is none if that one had been saved.
 * @param {string} id
 * @returns {Promise<string | undefined>}
 */
export async function successorOf(id) {
  // Tabs that showed the same session are to do so again.
  const successor = await navigator.locks.request("successor", async () => unsaved.get(id)?.successor ?? (await recreate(id)));
  if (successor) moveDraft(id, successor);
  return successor;
}

/**
 * @param {string} id
 * @returns {Promise<string | undefined>}
 */
async function recreate(id) {
  const lost = unsaved.get(id);
  if (!lost) return undefined;
  const { session_id } = await call("session.new", { select: false, project: lost.project, worktree: lost.worktree });
  // Full Access is never turned on without the user's word.
  if (lost.mode !== "danger-full-access") await call("permission.set", { session_id, mode: lost.mode });
  unsaved.set(session_id, lost);
  unsaved.set(id, { ...lost, successor: session_id });
  return session_id;
}

for (const id of unsaved.names()) {
  if (Date.now() - (unsaved.get(id)?.seenAt ?? 0) > KEPT_MS && !hasDraft(id)) forgetUnsaved(id);
}
