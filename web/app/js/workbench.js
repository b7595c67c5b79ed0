// Connects the events and the status of the tab's session to the parts of the page.

import { backdate } from "./activity.js";
import { notify } from "./attention.js";
import { setCommands } from "./completion.js";
import { setWork, showDraft } from "./composer.js";
import { callSession, sessionId, setSessionId } from "./current.js";
import { byId, coalesced } from "./dom.js";
import { showChanges, showOutline, showUsage } from "./panel.js";
import { approvalCard, formCard } from "./question.js";
import * as questions from "./questions.js";
import { resetQueue, showQueue } from "./queue.js";
import * as review from "./review/review.js";
import { Run } from "./run.js";
import { send, showSending } from "./sending.js";
import { refreshSessions, setSession } from "./sessions.js";
import { showStatus } from "./status.js";
import { setWaiting, showTitle } from "./title.js";
import * as transcript from "./transcript.js";
import { noteIfUnsaved } from "./unsaved.js";

/** @import {ChangedFile, Happening, Info} from "./types.js" */

/** The events after which the status may be another. */
const NEWS = ["tool_finished", "model_responded", "compaction_finished", "command_finished", "run_started", "mode_changed", "model_changed", "session_renamed"];
/** The events after which a file may be another. */
const CHANGES = ["tool_finished", "command_finished", "run_completed", "run_cancelled", "run_failed"];
/** Nothing announces that a job has ended, or has begun to listen. */
const JOBS_EVERY_MS = 3000;
const RETRY_PROMPT = "Try again, from where the last run ended.";

let run = new Run();
/** @type {{entries: Happening[], hasMore: boolean}} */
let replay = { entries: [], hasMore: false };
/** @type {PromiseWithResolvers<void>} */
let firstReplay = Promise.withResolvers();
/** @type {Info | undefined} */
let known;
let isClockSet = false;

/**
 * Makes a session the tab's, and takes away what was shown of another.
 * @param {string} id
 */
export function adopt(id) {
  firstReplay.resolve();
  firstReplay = Promise.withResolvers();
  transcript.keepOnly(id);
  if (id === sessionId()) return;
  setSessionId(id);
  [run, known] = [new Run(), undefined];
  questions.clear();
  showQueue([]);
  showOutline([]);
  showChanges([]);
  showTitle(undefined);
  review.reset();
  showDraft();
  showSending();
  showState();
}

/** Resolves once the adopted session's conversation is drawn, or another is adopted. */
export function replayed() {
  return firstReplay.promise;
}

/**
 * Takes a frame of the event stream.
 * @param {string} name
 * @param {any} data
 */
export function take(name, data) {
  if (name === "replay.begin") replay = { entries: [], hasMore: data.has_more };
  else if (name === "replay") replay.entries.push(data.replay);
  else if (name === "subscribed") begin(data.ctl);
  else if (name === "event") happen(data.event);
  else if (name === "approval.requested") ask(data.ctl.rpc_id, () => approvalCard(sessionId(), data.ctl.request));
  else if (name === "prompt.settled") settle(data.ctl);
  else if (name === "notice") notice(data.ctl.kind, data.ctl.payload);
  showState();
}

/**
 * With no stream, the session's state is all that tells of a question or of a run's end.
 * @param {Info} info
 */
export function glance(info) {
  const [before, now] = [known?.session.state, info.session.state];
  if (now === "waiting" && before !== now) notify("CLAT has a question for you.");
  if (now === "idle" && before === "running") notify("The run has ended.");
  showInfo(info);
  setWaiting(now === "waiting");
}

const refresh = coalesced(async () => {
  const id = sessionId();
  /** @type {[Info, {files: ChangedFile[]}]} */
  const [info, { files }] = await Promise.all([callSession("workbench.info"), callSession("session.changes")]);
  if (id !== sessionId()) return;
  if (!isClockSet) backdate(info.session.last_activity_ms);
  isClockSet = true;
  showInfo(info);
  showChanges(files);
  review.setFiles(files);
});

/** @param {Info} info */
function showInfo(info) {
  known = info;
  noteIfUnsaved(info);
  showTitle(info.session);
  setSession(info);
  showStatus(info);
  setCommands(info.commands);
  showUsage(info);
}

/** @param {any} subscribed */
function begin({ session_id, message_outline, queue }) {
  [run, isClockSet] = [new Run(), false];
  questions.doubt();
  transcript.reset(session_id, replay.entries, replay.hasMore).then(firstReplay.resolve);
  resetQueue(queue);
  showOutline(message_outline);
  review.doubt();
  refresh();
}

/** @param {Happening} event */
function happen(event) {
  run.take(event);
  if (event.type === "queue_changed") showQueue(event.messages);
  if (CHANGES.includes(event.type)) review.doubt();
  if (NEWS.includes(event.type)) refresh();
}

/** @param {any} settled */
function settle({ outcome, message_outline }) {
  transcript.anchor(message_outline);
  showOutline(message_outline);
  refresh();
  refreshSessions();
  if (outcome.type !== "cancelled") notify(outcome.type === "failed" ? "The run has failed." : "The run has finished.");
}

/**
 * @param {string} kind
 * @param {any} payload
 */
function notice(kind, payload) {
  if (kind === "question_requested") ask(payload.rpc_id, () => formCard(sessionId(), { id: payload.rpc_id, ...payload.form }));
  else if (kind === "approval_resolved" || kind === "question_resolved") questions.resolve(payload.rpc_id);
  else if (kind === "sessions") refreshSessions();
  else refresh();
}

/**
 * @param {string} id
 * @param {() => HTMLElement} makeCard
 */
function ask(id, makeCard) {
  if (questions.ask(id, makeCard)) notify("CLAT has a question for you.");
}

function showState() {
  setWork(run);
  review.setRunning(run.isRunning);
  setWaiting(questions.count() > 0);
}

addEventListener("stale", refresh);
addEventListener("retry", () => {
  byId("message").focus();
  transcript.follow();
  send(sessionId(), { text: RETRY_PROMPT, images: [] });
});
setInterval(() => {
  if (known?.job_count && !document.hidden && byId("offline").hidden) refresh();
}, JOBS_EVERY_MS);
