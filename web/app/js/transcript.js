// The conversation on the page: its scrolling, and its older pages.

import { call } from "./api.js";
import { history } from "./cells.js";
import { callSession } from "./current.js";
import { attempt } from "./dialog.js";
import { byId, fill } from "./dom.js";
import { forgetImages, holdImages } from "./images.js";
import { appendCell } from "./lookups.js";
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
/**
 * The open session, as of the server's latest replay. `json` has its entries until anything is added to them.
 * @type {{id: string, json?: string}}
 */
let replayed = { id: "" };
/**
 * While another session is previewed: its entries, and what it has taken the place of.
 * @type {{id: string, json: string, cells: DocumentFragment} | undefined}
 */
let aside;

/**
 * @param {string} id
 * @param {Happening[]} entries
 * @param {boolean} hasMore
 */
export async function reset(id, entries, hasMore) {
  const json = JSON.stringify(entries);
  const isReconnect = id === replayed.id && !aside;
  if (isReconnect && json === replayed.json) return;
  const isPreviewed = aside?.json === json;
  const reading = isReconnect && !isFollowing ? placeInView() : undefined;
  const mine = { id, json };
  [replayed, first, aside] = [mine, entries[0]?.seq ?? 0, undefined];
  await (isPreviewed ? drawn() : show(entries));
  if (replayed !== mine) return;
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  older.hidden = !hasMore;
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
  if (reading) await returnTo(reading);
}

/**
 * Takes away what belongs to another session than this one.
 * @param {string} id
 */
export function keepOnly(id) {
  if (id === (aside ?? replayed).id) return;
  [replayed, aside] = [{ id: "" }, undefined];
  [older.hidden, loading] = [true, undefined];
  fill(list).ariaBusy = "true";
  follow();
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
  const mine = (aside = { id, json: JSON.stringify(page.events), cells: new DocumentFragment() });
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

/** @param {HTMLElement} cell */
export function add(cell) {
  replayed.json = undefined;
  appendCell(aside?.cells ?? list, cell);
}

export function follow() {
  if (document.activeElement === latest) scroller.focus();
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
    if (row && cell instanceof HTMLElement) cell.dataset.seq = `${row.seq}`;
  }
}

/**
 * Scrolls to an event, however old it is.
 * @param {number} seq
 */
export async function reveal(seq) {
  const cell = await find(seq);
  if (!cell) return follow();
  isFollowing = false;
  list.querySelector(".found")?.classList.remove("found");
  cell.classList.add("found");
  cell.tabIndex = -1;
  cell.scrollIntoView();
  cell.focus({ preventScroll: true });
}

/**
 * An event with no cell of its own, such as a call's result, is found in the cell before it.
 * @param {number} seq
 */
async function find(seq) {
  while (first > seq && !older.hidden && (await loadOlder(200)));
  return placedCells().findLast((cell) => Number(cell.dataset.seq) <= seq);
}

function placedCells() {
  return /** @type {HTMLElement[]} */ ([...list.querySelectorAll(":scope > [data-seq]")]);
}

/** The last cell of the history that begins above the view, and by how much. */
function placeInView() {
  const cells = placedCells();
  const cell = cells.findLast((each) => offsetOf(each) <= 0) ?? cells[0];
  return cell && { seq: Number(cell.dataset.seq), offset: offsetOf(cell) };
}

/** @param {{seq: number, offset: number}} place */
async function returnTo({ seq, offset }) {
  const cell = await find(seq);
  if (!cell) return;
  isFollowing = false;
  scroller.scrollTop += offsetOf(cell) - offset;
}

/** @param {HTMLElement} cell */
function offsetOf(cell) {
  return cell.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
}

/** Resolves to whether there was a page. */
function loadOlder(messages = 50) {
  const load = async () => {
    const before = first;
    const page = await callSession("session.history", { before_seq: before, max_messages: messages });
    const cells = history(page.events);
    await drawn();
    // Another session has been opened meanwhile.
    if (before !== first || loading !== mine) return false;
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    list.prepend(cells);
    if (!page.has_more && document.activeElement === older) scroller.focus();
    [first, older.hidden] = [page.events[0]?.seq ?? first, !page.has_more];
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    return true;
  };
  /** @type {Promise<unknown>} */
  const mine = (loading ??= attempt(load()).finally(() => loading === mine && (loading = undefined)));
  return mine;
}

scroller.onscroll = () => {
  if (scroller.clientHeight === 0) return;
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
