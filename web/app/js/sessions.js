// The sidebar's list of one project's sessions, and its search.

import { addressOf, goInstead, here } from "./address.js";
import { call } from "./api.js";
import { sessionId } from "./current.js";
import { attempt, confirm } from "./dialog.js";
import { button, byId, coalesced, el, exact, setText } from "./dom.js";
import { discardDraft, draftOf, hasDraft } from "./drafts.js";
import { keyed, moveByArrows, redraw } from "./focus.js";
import { icon } from "./icons.js";
import { discardComments } from "./review/comments.js";
import { forgetUnsaved, unsavedSessions } from "./unsaved.js";
import { STATES, age, distinctEnd } from "./words.js";

/** @import {Child} from "./dom.js" */
/** @import {Info, Session} from "./types.js" */

const PAGE = 100;
/** Nothing announces what the sessions of other processes do. */
const LOOK_EVERY_MS = 3000;
const [list, search, picker] = [byId("sessions"), byId("search", HTMLInputElement), byId("projects", HTMLSelectElement)];

/** @type {Session | undefined} */
let current;
/** @type {string | undefined} */
let project;
let limit = PAGE;
/** The query that the rows are for. */
let listedQuery = "";
/** Enter was pressed in the search box before its results had come. */
let opensFirst = false;

export const refreshSessions = coalesced(async () => {
  const [query, wanted] = [search.value, project];
  /** @type {[{sessions: Session[]}, {projects: string[]}]} */
  const [{ sessions }, { projects }] = await Promise.all([call("session.list", { query, project }), call("project.list")]);
  if (wanted !== project || list.matches(":active")) return;
  const listed = project ?? projects[0];
  showProjects(picker, projects, listed);
  setText(byId("project"), exact(distinctEnd(listed, projects)));
  byId("project").title = exact(listed);

  const fresh = query ? [] : unsavedSessions(listed).filter(({ id }) => !sessions.some((session) => session.id === id));
  const rows = [...fresh.filter(({ id }) => id === sessionId() || hasDraft(id)).map(unsavedRow), ...savedRows(sessions)];
  if (sessions.length > limit) rows.push(el("li", {}, button("Show more", showMore)));
  list.dataset.empty = query ? "No session has that." : "No sessions yet.";
  redraw(list, rows, search);
  listedQuery = query;
  if (opensFirst) openFirst();
});

export function listedProject() {
  return project;
}

/** @param {Info} info of the tab's session */
export function setSession({ session, project: own }) {
  const isNews = session.id !== current?.id || session.title !== current.title || session.turns !== current.turns || session.state !== current.state;
  if (session.id !== current?.id) project = own;
  current = session;
  if (isNews) refreshSessions();
}

/**
 * With one project there is nothing to pick.
 * @param {HTMLSelectElement} select
 * @param {string[]} projects
 * @param {string} chosen
 */
export function showProjects(select, projects, chosen) {
  redraw(select, projects.map((value) => el("option", { value, title: exact(value) }, exact(distinctEnd(value, projects)))));
  select.hidden = projects.length < 2;
  if (select.value !== chosen) select.value = chosen;
}

/** @param {Session[]} sessions */
function savedRows(sessions) {
  const byTitle = Map.groupBy(sessions, ({ title }) => title);
  return underParents(sessions).slice(0, limit).map((session) => savedRow(session, byTitle.get(session.title) ?? []));
}

/**
 * The server lists the latest first, which may put a child under a stranger.
 * @param {Session[]} sessions
 */
function underParents(sessions) {
  const ids = new Set(sessions.map(({ id }) => id));
  const byParent = Map.groupBy(sessions, ({ parent = "" }) => (ids.has(parent) ? parent : ""));
  /** @type {(parent: string) => Session[]} */
  const family = (parent) => (byParent.get(parent) ?? []).flatMap((child) => [child, ...family(child.id)]);
  return family("");
}

/**
 * @param {Session} session
 * @param {Session[]} namesakes all with its title, itself too
 */
function savedRow(session, namesakes) {
  const { id, title = "Untitled", excerpt, match_seq, problem, last_activity_ms, last_prompt, state, parent, worktree } = session;
  const isAtWork = state === "running" || state === "waiting";
  const marks = [distinction(session, namesakes), worktree && `worktree ${worktree}`, id !== sessionId() && hasDraft(id) && "draft"];
  const details = [isAtWork ? el("span", state, STATES[state]) : age(last_activity_ms), ...marks.map((mark) => mark && exact(` · ${mark}`))];
  const quoted = problem ?? excerpt ?? (namesakes.length > 1 && last_prompt !== title ? last_prompt : undefined);
  const lines = [el("span", "cut", parent && "↳ ", exact(title)), el("small", "cut", ...details), quoted && el("small", "quoted", exact(quoted))];
  const remove = keyed(`delete ${id}`, button(icon("trash"), () => deleteSession(id, title), "quiet delete"));
  Object.assign(remove, { ariaLabel: `Delete ${exact(title)}`, title: "Delete" });
  return el("li", {}, link(id, match_seq, lines), remove);
}

/**
 * What tells a session from others of the same title: a fork's number, or else the start of its id.
 * @param {Session} session
 * @param {Session[]} namesakes
 */
function distinction(session, namesakes) {
  if (!session.forked_from) return namesakes.filter((other) => !other.forked_from).length > 1 && session.id.replace("session-", "").slice(0, 4);
  const forks = namesakes.filter((other) => other.forked_from).sort((a, b) => a.created_at_ms - b.created_at_ms || a.id.localeCompare(b.id));
  return forks.length > 1 ? `fork ${forks.indexOf(session) + 1}` : "fork";
}

/** @param {{id: string, worktree?: string}} session */
function unsavedRow({ id, worktree }) {
  const draft = id !== sessionId() && `Draft: ${draftOf(id).text.trim() || "an image"}`;
  const details = draft || (worktree ? `worktree ${worktree}` : "no message yet");
  return el("li", {}, link(id, undefined, [el("span", "cut", "New session"), el("small", "cut", exact(details))]));
}

/**
 * @param {string} id
 * @param {number | undefined} seq
 * @param {Child[]} lines
 */
function link(id, seq, lines) {
  const href = addressOf({ screen: "conversation", id, seq });
  return keyed(id, el("a", { id, href, ariaCurrent: id === sessionId() ? "true" : null }, ...lines));
}

/**
 * @param {string} id
 * @param {string} title
 */
async function deleteSession(id, title) {
  const text = el("p", "verbatim", `“${exact(title)}” and its children are deleted for good. Your files stay as they are, and its changes can no longer be undone.`);
  if (!(await confirm("Delete this session?", text, "Delete", "danger"))) return;
  if (!(await attempt(call("session.delete", { id })))) return;
  forgetUnsaved(id);
  discardDraft(id);
  discardComments(id);
  refreshSessions();
  if (id !== sessionId() || here().screen === "overview") return;
  const next = await attempt(call("session.new", { select: false, project }));
  if (next) goInstead({ screen: "conversation", id: next.session_id });
}

function showMore() {
  limit += PAGE;
  refreshSessions();
}

function openFirst() {
  opensFirst = listedQuery !== search.value;
  if (!opensFirst) list.querySelector("a")?.click();
}

search.oninput = () => {
  opensFirst = false;
  refreshSessions();
};
search.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Enter") openFirst();
  else if (event.key === "ArrowDown") list.querySelector("a")?.focus();
  else if (event.key === "Escape" && !search.value) byId("message").focus();
  else return;
  event.preventDefault();
};
moveByArrows(list, "a", search);
picker.onchange = () => {
  project = picker.value;
  refreshSessions();
};
setInterval(() => sessionId() && !document.hidden && !search.value && byId("offline").hidden && refreshSessions(), LOOK_EVERY_MS);
