// The review's list of files. Where there is no room for it beside the diff, a button opens it.

import { button, byId, el, fileName, fill } from "../dom.js";
import { keepingFocus, keyed, moveByArrows } from "../focus.js";
import { counted } from "../words.js";

/** @import {ChangedFile} from "../types.js" */
/** @import {Comment} from "./comments.js" */

const [list, toggle] = [byId("review-list"), byId("toggle-review-list")];

/** @type {Map<string, HTMLElement>} */
let buttons = new Map();
/** What is listed, as JSON. */
let listed = "";
/** @type {string | undefined} */
let current;

/**
 * @param {string[]} paths
 * @param {ChangedFile[]} files
 * @param {Comment[]} comments
 * @param {(path: string) => void} pick
 */
export function showFileList(paths, files, comments, pick) {
  const kinds = new Map(files.map(({ path, is_new, is_deleted }) => [path, is_new ? "new" : is_deleted ? "deleted" : ""]));
  const commentsByPath = Map.groupBy(comments, ({ path }) => path);
  const entries = paths.map((path) => ({ path, kind: kinds.get(path), comments: commentsByPath.get(path)?.length ?? 0 }));
  if (listed === JSON.stringify(entries)) return;
  listed = JSON.stringify(entries);
  buttons = new Map(entries.map((entry) => [entry.path, entryButton(entry, pick)]));
  keepingFocus(list, () => fill(list, ...[...buttons.values()].map((control) => el("li", {}, control))));
  mark(buttons.has(current ?? "") ? current : paths[0]);
}

/** @param {string | undefined} path the file at the top of the view */
export function markInFileList(path) {
  if (path === undefined || path === current) return;
  mark(path);
  buttons.get(path)?.scrollIntoView({ block: "nearest" });
}

export function closeFileList() {
  toggle.ariaExpanded = "false";
}

/**
 * The marked file is also the one that Tab stops at.
 * @param {string | undefined} path
 */
function mark(path) {
  Object.assign(buttons.get(current ?? "") ?? {}, { ariaCurrent: null, tabIndex: -1 });
  Object.assign(buttons.get(path ?? "") ?? {}, { ariaCurrent: "true", tabIndex: 0 });
  current = path;
}

/**
 * @param {{path: string, kind?: string, comments: number}} entry
 * @param {(path: string) => void} pick
 */
function entryButton({ path, kind, comments }, pick) {
  const count = comments > 0 && el("span", { className: "count", role: "img", ariaLabel: counted(comments, "comment") }, `${comments}`);
  const control = fill(button("", () => pick(path), "row"), fileName(path), count, kind && el("small", kind === "new" ? "good" : "bad", kind));
  control.tabIndex = -1;
  return keyed(path, control);
}

moveByArrows(list, "button");
toggle.onclick = () => {
  const opens = toggle.ariaExpanded !== "true";
  toggle.ariaExpanded = `${opens}`;
  if (opens) buttons.get(current ?? "")?.focus();
};
list.onkeydown = ({ key }) => {
  if (key !== "Escape" || toggle.ariaExpanded !== "true") return;
  closeFileList();
  toggle.focus();
};
