// The overview's form, which starts a session with its first prompt and stays where it is.

import { call, isRefusal } from "../api.js";
import { isCommand } from "../completion.js";
import { byId, exact, fitHeight, isSendKey, setText } from "../dom.js";
import { deliver } from "../sending.js";
import { listedProject, showProjects } from "../sessions.js";
import { Store } from "../store.js";
import { sentence } from "../words.js";

const [form, task] = [byId("start", HTMLFormElement), byId("task", HTMLTextAreaElement)];
const [project, outcome] = [byId("start-project", HTMLSelectElement), byId("start-outcome")];
const [inWorktree, readOnly] = [byId("start-worktree", HTMLInputElement), byId("start-read-only", HTMLInputElement)];

/** @type {Store<string>} */
const tasks = new Store("task");
/**
 * A session whose first prompt was not taken. The next try uses it, so that no worktree is left over.
 * @type {{choices: string, id: string} | undefined}
 */
let spare;
/** Sessions start one at a time, and the next task can be written meanwhile. */
let queue = Promise.resolve();

export async function listProjects() {
  showTask();
  const { projects } = await call("project.list").catch(() => ({}));
  if (projects) showProjects(project, projects, [project.value, listedProject(), projects[0]].find((each) => projects.includes(each)));
}

function showTask() {
  const text = tasks.get("next") ?? "";
  if (task.value !== text) task.value = text;
  fitHeight(task);
}

/**
 * @param {string} text
 * @param {{project?: string, worktree: boolean, isReadOnly: boolean}} choices
 */
async function start(text, choices) {
  report(choices.worktree ? "Making a worktree…" : "Starting…");
  try {
    const session_id = await sessionFor(choices);
    if (isCommand(text)) await startCommand(session_id, text);
    else await deliver(session_id, { text, images: [] }).then(() => report(""));
    spare = undefined;
    dispatchEvent(new Event("started"));
  } catch (error) {
    if (isRefusal(error, "not-found")) spare = undefined;
    tasks.set("next", [text, task.value].filter(Boolean).join("\n\n"));
    report(sentence(/** @type {Error} */ (error).message), true);
  }
}

/** @param {{project?: string, worktree: boolean, isReadOnly: boolean}} choices */
async function sessionFor(choices) {
  if (spare?.choices === JSON.stringify(choices)) return spare.id;
  const { session_id } = await call("session.new", { select: false, project: choices.project, worktree: choices.worktree });
  if (choices.isReadOnly) await call("permission.set", { session_id, mode: "read-only" });
  spare = { choices: JSON.stringify(choices), id: session_id };
  return /** @type {string} */ (session_id);
}

/**
 * @param {string} session_id
 * @param {string} command such as `/review`
 */
async function startCommand(session_id, command) {
  const { text, started_run, has_failed } = await call("command.run", { session_id, command });
  if (has_failed) throw new Error(text);
  report(started_run ? "" : text);
}

/** @param {string} text */
function report(text, isProblem = false) {
  setText(outcome, exact(text));
  outcome.className = isProblem ? "problem verbatim" : "hint verbatim";
}

tasks.watch(showTask);
task.oninput = () => tasks.set("next", task.value || undefined);
task.onkeydown = (event) => {
  if (!isSendKey(event)) return;
  event.preventDefault();
  form.requestSubmit();
};
form.onsubmit = (event) => {
  event.preventDefault();
  const text = task.value.trim();
  if (!text) return task.focus();
  const choices = { project: project.value || undefined, worktree: inWorktree.checked, isReadOnly: readOnly.checked };
  tasks.set("next", undefined);
  queue = queue.then(() => start(text, choices));
};
