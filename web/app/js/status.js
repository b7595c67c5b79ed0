// What stands around the composer: the mode, the model, the task list and the running jobs.

import { callSession } from "./current.js";
import { attempt, confirmFullAccess } from "./dialog.js";
import { byId, el, exact, fill, setText } from "./dom.js";
import { redraw } from "./focus.js";
import { addModel } from "./settings/models.js";
import { openSettings } from "./settings/settings.js";
import { draw } from "./views.js";

/** @import {Info} from "./types.js" */

const ADDRESS = /(https?:\/\/[^\s,;)]+)/;
const mode = byId("mode", HTMLSelectElement);

/** The standing views that are shown, as JSON. */
let standing = "";

/** @param {Info} info */
export function showStatus({ model, permission, standing_views, status_items }) {
  setText(byId("model"), model ? exact([model.model, model.reasoning].filter(Boolean).join(" · ")) : "No model");
  byId("add-model").hidden = model !== null;
  mode.value = mode.dataset.mode = permission.mode;
  mode.title = `Sandbox: ${permission.sandbox}`;
  redraw(byId("status-items"), status_items.map(statusItem));
  if (standing === JSON.stringify(standing_views)) return;
  standing = JSON.stringify(standing_views);
  fill(byId("standing"), ...standing_views.map(draw)).tabIndex = standing_views.length > 0 ? 0 : -1;
}

/**
 * A job's address can be opened.
 * @param {string} text
 */
function statusItem(text) {
  const link = (/** @type {string} */ href) => el("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  const parts = exact(text).split(ADDRESS);
  return el("span", {}, ...parts.map((part, index) => (index % 2 === 1 ? link(part) : part)));
}

mode.onchange = async () => {
  const chosen = mode.value;
  const isWanted = chosen !== "danger-full-access" || (await confirmFullAccess());
  const set = isWanted && (await attempt(callSession("permission.set", { mode: chosen, confirm: chosen })));
  if (set) mode.dataset.mode = set.mode;
  mode.value = mode.dataset.mode ?? "";
};
byId("model").onclick = byId("open-settings").onclick = openSettings;
byId("add-model").onclick = addModel;
