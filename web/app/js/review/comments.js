// The comments on each session's diff that have not been sent. A comment is saved as it is typed.

import { Store } from "../store.js";

/** @import {Line} from "../types.js" */
/** @typedef {{id: string, path: string, side: "old" | "new", line: number, code: string, neighbours: string[], text: string}} Comment */

/** @type {Store<Comment[]>} */
const comments = new Store("comments");

/** @param {string} sessionId */
export function commentsOf(sessionId) {
  return comments.get(sessionId) ?? [];
}

/** @param {(sessionId: string) => void} listener */
export function watchComments(listener) {
  comments.watch(listener);
}

/**
 * Adds an empty one, and returns its id.
 * @param {string} sessionId
 * @param {string} path
 * @param {Line} line
 * @param {Line[]} lines all of the file's diff
 */
export function addComment(sessionId, path, line, lines) {
  const id = crypto.randomUUID();
  const comment = { id, path, ...placeOf(line), code: line.text, neighbours: neighboursOf(line, lines), text: "" };
  comments.set(sessionId, [...commentsOf(sessionId), comment]);
  return id;
}

/**
 * @param {string} sessionId
 * @param {string} id
 * @param {Partial<Comment>} change
 */
export function changeComment(sessionId, id, change) {
  comments.set(sessionId, commentsOf(sessionId).map((comment) => (comment.id === id ? { ...comment, ...change } : comment)));
}

/**
 * @param {string} sessionId
 * @param {string[]} ids
 */
export function removeComments(sessionId, ids) {
  const left = commentsOf(sessionId).filter(({ id }) => !ids.includes(id));
  comments.set(sessionId, left.length > 0 ? left : undefined);
}

/** @param {string} sessionId */
export function discardComments(sessionId) {
  comments.set(sessionId, undefined);
}

/**
 * Only a removed line goes by its old number.
 * @param {Line} line
 * @returns {Pick<Comment, "side" | "line">}
 */
export function placeOf(line) {
  return line.kind === "removed" ? { side: "old", line: line.old ?? 0 } : { side: "new", line: line.new ?? 0 };
}

/**
 * The line that a comment is about. The file may have changed since, and the same code may stand in
 * several places, so a line with another number must also have kept one of its neighbours.
 * @param {Comment} comment
 * @param {Line[]} lines
 */
export function lineOf(comment, lines) {
  const alike = lines.filter((line) => line.text === comment.code && placeOf(line).side === comment.side);
  const candidates = alike.map((line) => ({
    line,
    distance: Math.abs(placeOf(line).line - comment.line),
    kept: neighboursOf(line, lines).filter((text, index) => text.trim() && text === comment.neighbours[index]).length,
  }));
  const likely = candidates.filter(({ distance, kept }) => distance === 0 || kept > 0);
  return likely.sort((a, b) => b.kept - a.kept || a.distance - b.distance).at(0)?.line;
}

/**
 * The code above and below a line, on its own side.
 * @param {Line} line
 * @param {Line[]} lines
 */
function neighboursOf(line, lines) {
  const otherSide = line.kind === "removed" ? "added" : "removed";
  const own = lines.filter(({ kind }) => kind !== otherSide);
  const index = own.indexOf(line);
  return [own[index - 1]?.text ?? "", own[index + 1]?.text ?? ""];
}
