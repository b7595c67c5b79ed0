// The overview: a row for every session that is live or has ended unseen, of every project and process.
//
// It is polled. A row's text changes in place, but rows and questions come, go and move only
// while no click can be on its way to them.

import { call } from "../api.js";
import { notify } from "../attention.js";
import { sessionId } from "../current.js";
import { byId, coalesced, setText } from "../dom.js";
import { arrange } from "../focus.js";
import { ARMING_MS } from "../question.js";
import { setAnyWaiting } from "../title.js";
import { counted } from "../words.js";
import { Row, questionId } from "./row.js";
import { listProjects } from "./start.js";

/** @import {LiveSession} from "../types.js" */

const POLL_MS = 1000;
/** While the overview is not being looked at, only one poll in so many is made. */
const GLANCE_EVERY = 3;
/** A pointer that has moved this lately is taken to be on its way to something. */
const AIMING_MS = 1000;
const list = byId("live");

/** @type {Map<string, Row>} */
let rows = new Map();
/**
 * The ids of the questions that waited at the latest poll.
 * @type {Set<string>}
 */
let waiting = new Set();
let isShown = false;
let aimedAt = -Infinity;
let ticks = 0;

/** @param {boolean} value */
export function setShown(value) {
  if (isShown === value) return;
  isShown = value;
  if (!isShown) return;
  // What was there when it was last shown is out of date.
  list.ariaBusy = "true";
  aimedAt = -Infinity;
  listProjects();
  poll();
}

const poll = coalesced(async () => {
  /** @type {{sessions: LiveSession[]}} */
  const { sessions: all } = await call("session.overview");
  // A tab that was merely opened has a session too.
  const sessions = withoutRepeats(all.filter(({ state, turns }) => state !== "idle" || turns > 0));
  const now = new Set(sessions.flatMap(({ questions }) => questions.map(questionId)));
  if (isShown && [...now].some((id) => !waiting.has(id))) notify("CLAT has a question for you.");
  waiting = now;
  showCounts(sessions);
  if (isShown) draw(sessions);
});

/**
 * A child's question may be listed with its parent too. The first row that has it shows it.
 * @param {LiveSession[]} sessions
 */
function withoutRepeats(sessions) {
  const seen = new Set();
  return sessions.map((session) => {
    const questions = session.questions.filter((question) => !seen.has(questionId(question)));
    for (const question of questions) seen.add(questionId(question));
    return { ...session, questions };
  });
}

/** @param {LiveSession[]} sessions */
function showCounts(sessions) {
  const asking = sessions.filter(({ questions }) => questions.length > 0).length;
  const running = sessions.filter(({ state }) => state === "running").length;
  const needs = asking > 0 ? `${asking} ${asking === 1 ? "needs" : "need"} you` : "";
  setText(byId("waiting-count"), needs);
  setText(byId("live-counts"), [counted(sessions.length, "session"), needs, running > 0 && `${running} running`].filter(Boolean).join(" · "));
  setAnyWaiting(asking > 0);
}

/** @param {LiveSession[]} sessions */
function draw(sessions) {
  const projects = [...new Set(sessions.flatMap(({ project }) => project ?? []))];
  const next = new Map(sessions.map(({ id }) => [id, rows.get(id) ?? new Row(id)]));
  for (const session of sessions) next.get(session.id)?.show(session, projects);
  if (!list.ariaBusy && isAimedAt()) return;

  const tops = new Map([...rows.values()].map(({ element }) => [element, element.offsetTop]));
  const focused = list.contains(document.activeElement) ? document.activeElement?.closest("li") : undefined;
  for (const session of sessions) next.get(session.id)?.showQuestions(session.questions);
  rows = next;
  arrange(list, [...rows.values()].map(({ element }) => element));
  if (focused && !list.contains(document.activeElement)) ((focused.isConnected && focused.querySelector("a")) || byId("overview")).focus({ preventScroll: true });
  const moved = [...tops.keys()].filter((element) => element.offsetTop !== tops.get(element));
  moved.forEach(disarm);
  list.ariaBusy = null;
}

function isAimedAt() {
  const pointedAt = /** @type {HTMLElement | null} */ (list.querySelector(".question:hover"));
  // On a touch screen, what was last touched counts as hovered over for good.
  const restsOnQuestion = matchMedia("(hover)").matches && waiting.has(pointedAt?.dataset.id ?? "");
  return restsOnQuestion || list.matches(":active") || performance.now() - aimedAt < AIMING_MS;
}

/**
 * A click that was meant for what stood there before falls on nothing.
 * @param {HTMLElement} element
 */
function disarm(element) {
  element.classList.add("moved");
  setTimeout(() => element.classList.remove("moved"), ARMING_MS);
}

list.onpointermove = list.onpointerdown = () => (aimedAt = performance.now());
list.onpointerleave = () => (aimedAt = -Infinity);
list.addEventListener("answered", () => {
  aimedAt = -Infinity;
  poll();
});
addEventListener("started", poll);
setInterval(() => {
  if (!sessionId() || !byId("offline").hidden) return;
  ticks += 1;
  const isWatched = isShown && !document.hidden;
  // The sidebar says how many need the user, and a hidden overview notifies.
  const isGlanced = (isShown || !document.hidden) && ticks % GLANCE_EVERY === 0;
  if (isWatched || isGlanced) poll();
}, POLL_MS);
