// The conversation on the page: its scrolling, and its older pages.

import { call } from "./api.js";
import { history } from "./cells.js";
import { attempt } from "./dialog.js";
import { byId, fill } from "./dom.js";
import { forgetImages, holdImages } from "./images.js";
import { drawn } from "./markup.js";

/** @import {Happening, OutlineRow} from "./types.js" */

const NEAR_END = 60;
const [scroller, list, older, latest] = ["scroller", "transcript", "older", "latest"].map((id) => byId(id));

/** The seq of the first entry that is shown. */
let first = 0;
let isFollowing = true;
let lastTop = 0;
/** @type {Promise<unknown> | undefined} */
let loading;
/** The open session, as of the server's latest replay. */
let replayed = { id: "" };
/**
 * While another session is previewed: its entries, and what it has taken the place of.
 * @type {{json: string, cells: DocumentFragment} | undefined}
 */
let aside;

/**
 * @param {string} id
 * @param {Happening[]} entries
 * @param {boolean} hasMore
 */
export async function reset(id, entries, hasMore) {
  const isPreviewed = aside !== undefined && aside.json === JSON.stringify(entries);
  [replayed, first, aside] = [{ id }, entries[0]?.seq ?? 0, undefined];
  await (isPreviewed ? drawn() : show(entries));
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  older.hidden = !hasMore;
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}

/**
 * Shows the end of a session while the server reads the rest, and takes it back if that fails.
 * @param {string} id
 * @param {Promise<boolean>} opened
 */
export async function preview(id, opened) {
  const before = replayed;
  if (id === before.id) return;
  const page = await Promise.race([call("session.history", { id }).catch(() => {}), opened.then(() => {})]);
  if (!page || aside || replayed !== before) return;
  const was = { top: scroller.scrollTop, isFollowing, hasMore: !older.hidden };
  const mine = (aside = { json: JSON.stringify(page.events), cells: new DocumentFragment() });
  mine.cells.append(...list.childNodes);
  holdImages(opened);
  show(page.events);
  if ((await opened) || aside !== mine) return;
  fill(list, mine.cells);
  [aside, older.hidden, isFollowing, latest.hidden] = [undefined, !was.hasMore, was.isFollowing, was.isFollowing];
  lastTop = scroller.scrollTop = isFollowing ? scroller.scrollHeight : was.top;
}

/** @param {Happening[]} entries */
async function show(entries) {
  forgetImages();
  [older.hidden, loading] = [true, undefined];
  fill(list, history(entries)).ariaBusy = "true";
  follow();
  await drawn();
  list.ariaBusy = null;
  if (isFollowing) follow();
}

/** @param {Node} cell */
export function add(cell) {
  (aside?.cells ?? list).append(cell);
}

export function follow() {
  [isFollowing, latest.hidden] = [true, true];
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

/**
 * Gives the messages that came live their places in the journal.
 * @param {OutlineRow[]} outline
 */
export function anchor(outline) {
  const placed = /** @type {HTMLElement | undefined} */ ([...list.querySelectorAll(".user[data-seq]")].at(-1));
  const rows = outline.filter((row) => row.role === "user" && row.seq > Number(placed?.dataset.seq ?? -1));
  for (const cell of list.querySelectorAll(".user:not([data-seq])")) {
    const row = rows.shift();
    if (row && cell instanceof HTMLElement) Object.assign(cell.dataset, { seq: row.seq, turn: row.turn });
  }
}

/**
 * Scrolls to the first cell with that seq or turn, however old it is.
 * @param {"seq" | "turn"} key
 * @param {number} value
 */
export async function reveal(key, value) {
  const find = () => /** @type {HTMLElement | null} */ (list.querySelector(`[data-${key}="${value}"]`));
  const isOlder = () => Number(list.querySelector(`[data-${key}]`)?.getAttribute(`data-${key}`)) > value;
  while (isOlder() && !older.hidden && (await loadOlder(200)));
  const cell = find();
  if (!cell) return follow();
  isFollowing = false;
  cell.scrollIntoView();
  cell.focus({ preventScroll: true });
}

/** Resolves to whether there was a page. */
function loadOlder(messages = 50) {
  const load = async () => {
    const before = first;
    const page = await call("session.history", { before_seq: before, max_messages: messages });
    const cells = history(page.events);
    await drawn();
    // Another session has been opened meanwhile.
    if (before !== first || loading !== mine) return false;
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    list.prepend(cells);
    [first, older.hidden] = [page.events[0]?.seq ?? first, !page.has_more];
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    return true;
  };
  /** @type {Promise<unknown>} */
  const mine = (loading ??= attempt(load()).finally(() => loading === mine && (loading = undefined)));
  return mine;
}

scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
  // Content that grows does not scroll up, so only the user can have.
  isFollowing = isAtEnd || (isFollowing && scroller.scrollTop >= lastTop);
  [lastTop, latest.hidden] = [scroller.scrollTop, isFollowing];
  if (!isFollowing && !older.hidden && scroller.scrollTop < scroller.clientHeight) loadOlder();
};
older.onclick = () => loadOlder();
latest.onclick = follow;
const sizes = new ResizeObserver(() => isFollowing && follow());
[list, scroller].forEach((box) => sizes.observe(box));
