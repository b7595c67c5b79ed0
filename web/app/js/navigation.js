// Shows what the address names: it opens that session, keeps following it, and puts up the screen.

import { correct, here, onArrival } from "./address.js";
import { Refusal, call, isRefusal } from "./api.js";
import { sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { byId } from "./dom.js";
import { closeDrawers } from "./layout.js";
import { focusScreen, showMissing, showScreen, whileOpening } from "./screens.js";
import { follow } from "./stream.js";
import { preview, reveal } from "./transcript.js";
import { successorOf } from "./unsaved.js";
import { adopt, glance, replayed, take } from "./workbench.js";

/** @import {Place} from "./address.js" */

const RETRY_MS = 1000;

/** Counts the arrivals, so that a slow one gives way to a later one. */
let arrivals = 0;
/**
 * What the tab shows, which the address goes back to if another place is refused.
 * @type {Place}
 */
let shown = { screen: "conversation" };
/** Whether the server has refused the tab's session. */
let isMissing = false;

export function open() {
  byId("workbench").hidden = false;
  onArrival(arrive);
  arrive(here());
}

/** @param {Place} place */
async function arrive(place) {
  const arrival = ++arrivals;
  closeDrawers();
  // The overview has a session behind it too, for the sidebar and the settings.
  const wanted = place.screen === "overview" ? sessionId() : (place.id ?? "");
  // Messages that came live have no seq, so a search's hit needs them drawn from the history.
  const mustOpen = !wanted || wanted !== sessionId() || place.seq !== undefined;
  if (mustOpen) {
    const opened = whileOpening(enter(wanted, arrival));
    if (wanted && sessionId() && !isMissing) preview(wanted, opened);
    if (!(await opened)) return;
  }
  show(place);
  focusScreen();
  if (!mustOpen || isMissing) return;
  await replayed();
  if (place.seq !== undefined && arrival === arrivals) reveal(place.seq);
}

/** @param {Place} place */
function show(place) {
  shown = { ...place, id: sessionId() };
  correct(shown);
  showScreen(isMissing && place.screen !== "overview" ? "missing" : place.screen);
}

/**
 * Makes a session the tab's, and resolves to whether it has.
 * @param {string} wanted empty for the one that was last opened
 * @param {number} arrival
 * @returns {Promise<boolean>}
 */
async function enter(wanted, arrival) {
  const opened = await select(wanted).catch((/** @type {Refusal} */ refusal) => refusal);
  if (arrival !== arrivals) return false;
  if (!(opened instanceof Refusal)) {
    followSession(opened, true);
    return true;
  }
  if (!wanted) {
    byId("offline").hidden = false;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    return enter(wanted, arrival);
  }
  if (sessionId() && opened.code !== "offline" && opened.code !== "not-found") {
    attempt(Promise.reject(opened));
    correct(shown);
    return false;
  }
  followSession(wanted, false);
  showReach(opened);
  return true;
}

/**
 * Resolves to the whole id of the session that was opened. It is selected only so that
 * `--continue` and the bare address lead to it; no tab follows the selection.
 * @param {string} session_id
 * @returns {Promise<string>}
 */
async function select(session_id) {
  try {
    const opened = await (session_id ? call("session.switch", { session_id }) : call("session.info"));
    return opened.session_id;
  } catch (error) {
    const successor = isRefusal(error, "not-found") && (await successorOf(session_id));
    if (!successor) throw error;
    return select(successor);
  }
}

/**
 * @param {string} id
 * @param {boolean} isOpen whether the server has just opened it
 */
function followSession(id, isOpen) {
  adopt(id);
  showReach();
  follow(id, { take, glance, report: (refusal) => report(id, refusal) }, isOpen);
}

/**
 * @param {string} id
 * @param {Refusal} [refusal]
 */
async function report(id, refusal) {
  const successor = refusal?.code === "not-found" && (await successorOf(id).catch(() => undefined));
  if (id !== sessionId()) return;
  const wasMissing = isMissing;
  if (successor) followSession(successor, false);
  else showReach(refusal);
  // Otherwise the tab is on its way elsewhere.
  const isStill = here().screen === "overview" || here().id === id;
  if (isStill && (successor || wasMissing !== isMissing)) show(shown);
}

/** @param {Refusal} [refusal] */
function showReach(refusal) {
  byId("offline").hidden = refusal?.code !== "offline";
  isMissing = refusal !== undefined && refusal.code !== "offline";
  if (refusal && isMissing) showMissing(refusal);
}
