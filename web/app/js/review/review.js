// The review screen: all that the tab's session has changed, by file.
//
// The list of files is cheap. A file's diff is asked for only when it comes near the view,
// and again only if it is near the view after something may have changed it.

import { go } from "../address.js";
import { callSession, sessionId } from "../current.js";
import { byId, coalesced, setText } from "../dom.js";
import { arrange } from "../focus.js";
import { counted } from "../words.js";
import { forgetRevert, revert, showActions } from "./actions.js";
import { commentsOf, watchComments } from "./comments.js";
import { FileSection } from "./file.js";
import { closeFileList, markInFileList, showFileList } from "./file-list.js";

export { setRunning } from "./actions.js";

/** @import {ChangedFile, FileDiff} from "../types.js" */

const BATCH = 12;
/** Only so many files are listed until the first screen is drawn, so that it takes no longer with hundreds. */
const FIRST_FILES = 30;
const REST_AFTER_MS = 100;
/** The width at which each of two sides has some fifty columns. */
const SPLIT_FROM = 800;
const view = byId("review-files");

/**
 * Undefined until the server has listed them.
 * @type {ChangedFile[] | undefined}
 */
let files;
/** @type {Map<string, FileSection>} */
let sections = new Map();
/** @type {WeakMap<Element, FileSection>} */
const sectionsByElement = new WeakMap();
/** @type {Set<FileSection>} */
const near = new Set();
let isShown = false;
let hasRoom = false;
let listLimit = FIRST_FILES;

/** Forgets the session that was shown. */
export function reset() {
  files = undefined;
  listLimit = FIRST_FILES;
  setText(byId("review-count"), "");
  forgetRevert();
  showSections([]);
}

/** @param {boolean} value */
export function setShown(value) {
  if (isShown === value) return;
  isShown = value;
  if (!isShown) return forgetRevert();
  draw();
  recheck();
}

/** @param {ChangedFile[]} changed */
export function setFiles(changed) {
  files = changed;
  setText(byId("review-count"), changed.length > 0 ? `${changed.length}` : "");
  draw();
}

/** Any file may have changed. */
export function doubt() {
  for (const section of sections.values()) section.isStale = true;
  load();
}

/** @param {string} path */
export async function showInReview(path) {
  await go({ screen: "review", id: sessionId() });
  listAll();
  jumpTo(sections.get(path));
}

/** Nothing announces the user's own edits. */
function recheck() {
  doubt();
  dispatchEvent(new Event("stale"));
}

function draw() {
  if (!isShown) return;
  const comments = commentsOf(sessionId());
  // A comment outlasts its file's changes, and has to be seen before it is sent.
  const paths = files ? [...new Set([...files, ...comments].map(({ path }) => path))].slice(0, listLimit) : [];
  showSections(paths);
  showFileList(paths, files ?? [], comments, (path) => jumpTo(sections.get(path)));
  setText(byId("review-summary"), files ? `${counted(files.length, "file")} changed` : "");
  byId("review").dataset.state = !files ? "loading" : paths.length > 0 ? "ready" : "empty";
  showActions();
}

function listAll() {
  if (listLimit === Infinity) return;
  listLimit = Infinity;
  draw();
}

/** @param {string[]} paths */
function showSections(paths) {
  const earlier = sections;
  sections = new Map(paths.map((path) => [path, earlier.get(path) ?? makeSection(path)]));
  const gone = [...earlier.values()].filter(({ path }) => !sections.has(path));
  const left = gone.find(({ element }) => element.contains(document.activeElement));
  const heir = left && [...earlier.values()].slice([...earlier.values()].indexOf(left)).find(({ path }) => sections.has(path));
  for (const section of gone) {
    nearness.unobserve(section.element);
    near.delete(section);
  }
  arrange(view, [...sections.values()].map(({ element }) => element));
  if (left) (heir?.heading ?? (sections.size > 0 ? view : byId("review-empty"))).focus({ preventScroll: true });
}

/** @param {string} path */
function makeSection(path) {
  const section = new FileSection(sessionId(), path, (path, hunk) => revert(path, hunk).then(recheck));
  sectionsByElement.set(section.element, section);
  nearness.observe(section.element);
  return section;
}

const load = coalesced(async () => {
  const batch = isShown ? [...near].filter(({ isStale }) => isStale).slice(0, BATCH) : [];
  if (batch.length === 0) return;
  for (const section of batch) section.isStale = false;
  try {
    /** @type {{files: FileDiff[]}} */
    const { files: diffs } = await callSession("review.diff", { paths: batch.map(({ path }) => path) });
    keepingPlace(() => batch.forEach((section) => section.show(diffs.find(({ path }) => path === section.path), hasRoom)));
  } catch (error) {
    for (const section of batch) section.fail(/** @type {Error} */ (error).message);
  }
  setTimeout(listAll, REST_AFTER_MS);
  load();
});

/**
 * Files above the view change their height as they are drawn, and what is being read is not to move.
 * @param {() => void} change
 */
function keepingPlace(change) {
  const anchor = current()?.element;
  const before = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (anchor) view.scrollTop += anchor.getBoundingClientRect().top - before;
  markCurrent();
}

/**
 * Of the files in view, the one with the focus, or else the topmost.
 * @returns {FileSection | undefined}
 */
function current() {
  const { top, bottom } = view.getBoundingClientRect();
  const placed = [...near].map((section) => ({ section, box: section.element.getBoundingClientRect() }));
  const visible = placed.filter(({ box }) => box.bottom > top + 1 && box.top < bottom);
  const focused = visible.find(({ section }) => section.element.contains(document.activeElement));
  return (focused ?? visible.sort((a, b) => a.box.top - b.box.top)[0])?.section;
}

function markCurrent() {
  markInFileList(current()?.path);
}

/** @param {FileSection | undefined} section */
function jumpTo(section) {
  if (!section) return;
  closeFileList();
  section.setFolded(false);
  section.element.scrollIntoView();
  // The observer tells of it only after the next frame.
  near.add(section);
  section.heading.focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function stepThroughFiles(event) {
  const step = { n: 1, p: -1 }[event.key];
  if (!step || event.altKey || event.ctrlKey || event.metaKey || event.target instanceof HTMLTextAreaElement) return;
  const all = [...sections.values()];
  const from = current();
  if (from) jumpTo(all[all.indexOf(from) + step]);
}

const nearness = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const section = /** @type {FileSection} */ (sectionsByElement.get(target));
      if (isIntersecting && target.isConnected) near.add(section);
      else near.delete(section);
    }
    markCurrent();
    load();
  },
  { root: view, rootMargin: "400px 0px" },
);

new ResizeObserver(() => {
  if (!isShown || hasRoom === view.clientWidth >= SPLIT_FROM) return;
  hasRoom = !hasRoom;
  keepingPlace(() => sections.forEach((section) => section.layOut(hasRoom)));
}).observe(view);

watchComments((id) => {
  if (id !== sessionId()) return;
  for (const section of sections.values()) section.showComments();
  draw();
});
view.onscroll = markCurrent;
view.addEventListener("focusin", markCurrent);
byId("review").onkeydown = stepThroughFiles;
addEventListener("focus", () => isShown && recheck());
addEventListener("redone", recheck);
