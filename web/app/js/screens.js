// Which screen fills the middle of the page.

import { addressOf } from "./address.js";
import { showDraft } from "./composer.js";
import { sessionId } from "./current.js";
import { byId, el, exact, fill, setText } from "./dom.js";
import { draftOf } from "./drafts.js";
import * as overview from "./overview/overview.js";
import * as review from "./review/review.js";
import { refreshSessions } from "./sessions.js";
import { setTitleScreen } from "./title.js";
import { sentence } from "./words.js";

/** @import {Refusal} from "./api.js" */
/** @typedef {"conversation" | "review" | "overview" | "missing"} Screen */

/** The id of what has the focus when a screen is entered. */
const FOCUS = { conversation: "message", review: "review-files", overview: "overview", missing: "missing" };

/** @type {Screen} */
let shown = "conversation";
let openings = 0;

/** @param {Screen} screen */
export function showScreen(screen) {
  shown = screen;
  byId("workbench").dataset.screen = screen;
  for (const name of /** @type {const} */ (["conversation", "review", "overview"])) {
    const link = byId(`to-${name}`, HTMLAnchorElement);
    link.href = addressOf({ screen: name, id: sessionId() });
    link.ariaCurrent = name === screen ? "page" : null;
  }
  setTitleScreen(screen);
  overview.setShown(screen === "overview");
  review.setShown(screen === "review");
  showDraft();
}

export function focusScreen() {
  byId(FOCUS[shown]).focus({ preventScroll: true });
}

/**
 * Says why the tab's session cannot be shown. What was being written to it stays there to be copied.
 * @param {Refusal} refusal
 */
export function showMissing({ code, message }) {
  const why = code === "not-found" ? "This session has been deleted, or was never here." : `This session cannot be opened. ${sentence(message)}`;
  if (byId("missing-why").textContent === exact(why) && byId("missing").dataset.id === sessionId()) return;
  byId("missing").dataset.id = sessionId();
  refreshSessions();
  setText(byId("missing-why"), exact(why));
  const { text } = draftOf(sessionId());
  fill(byId("missing-draft"), text && el("p", "hint", "You were writing this to it:"), text && el("p", "shown verbatim", exact(text)));
}

/**
 * Until `opening` has ended, the session's controls would act on one that is about to go.
 * @template Result
 * @param {Promise<Result>} opening
 */
export async function whileOpening(opening) {
  countOpening(1);
  try {
    return await opening;
  } finally {
    countOpening(-1);
  }
}

/** @param {number} change */
function countOpening(change) {
  openings += change;
  for (const id of ["title", "rename", "fork", "tabs", "dock", "review", "panel"]) byId(id).inert = openings > 0;
}
