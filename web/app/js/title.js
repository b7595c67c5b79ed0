// The title bar with what it does to the open session, and the title of the browser's tab.

import { go } from "./address.js";
import { call } from "./api.js";
import { sessionId } from "./current.js";
import { attempt, confirm } from "./dialog.js";
import { byId, el, exact, setText } from "./dom.js";

/** @import {Session} from "./types.js" */

/** @type {Record<string, string>} */
const SCREEN_TITLES = { overview: "Overview", missing: "No such session" };

/** @type {Session | undefined} */
let session;
let screen = "";
let isWaiting = false;
let isAnyWaiting = false;

/** @param {Session | undefined} known undefined while it is being opened */
export function showTitle(known) {
  session = known;
  draw();
}

/** @param {string} name */
export function setTitleScreen(name) {
  screen = name;
  draw();
}

/** @param {boolean} value whether the tab's session has a question */
export function setWaiting(value) {
  if (isWaiting === value) return;
  isWaiting = value;
  draw();
}

/** @param {boolean} value whether any session has one */
export function setAnyWaiting(value) {
  isAnyWaiting = value;
  draw();
}

function draw() {
  const own = session && (session.title ?? "New session");
  setText(byId("title"), SCREEN_TITLES[screen] ?? exact(own ?? "CLAT"));
  setText(byId("worktree"), session?.worktree ? exact(`worktree ${session.worktree}`) : "");
  byId("fork").hidden = !session?.turns;
  const mark = (screen === "overview" ? isAnyWaiting : isWaiting) ? "● " : "";
  const parts = [screen === "review" && "Review", SCREEN_TITLES[screen] ?? session?.title, "CLAT"];
  const title = mark + parts.filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;
}

byId("fork").onclick = async () => {
  const copy = await attempt(call("session.fork", { id: sessionId() }));
  if (copy) go({ screen: "conversation", id: copy.id });
};
byId("rename").onclick = async () => {
  const [session_id, title] = [sessionId(), el("input", { value: session?.title ?? "", required: true })];
  const isWanted = confirm("Rename this session", el("label", "field", "Title", title), "Rename");
  title.select();
  if (await isWanted) attempt(call("session.rename", { session_id, title: title.value }));
};
