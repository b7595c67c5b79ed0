// The sidebar's buttons, and that of the screen for a missing session.

import { go } from "./address.js";
import { call } from "./api.js";
import { attempt } from "./dialog.js";
import { byId } from "./dom.js";
import { closeDrawers } from "./layout.js";
import { openPlugins } from "./plugins.js";
import { whileOpening } from "./screens.js";
import { listedProject } from "./sessions.js";

/** Starts one in the project whose sessions are listed. */
export async function startSession(worktree = false) {
  closeDrawers();
  const started = await whileOpening(attempt(call("session.new", { select: false, project: listedProject(), worktree })));
  if (started) await go({ screen: "conversation", id: started.session_id });
}

byId("new-session").onclick = byId("missing-new").onclick = () => startSession();
byId("new-worktree").onclick = () => startSession(true);
byId("open-plugins").onclick = openPlugins;
