// Opens the workbench, once this browser is paired.

import { isPaired, pair } from "./api.js";
import { installWorker } from "./attention.js";
import { byId, fill } from "./dom.js";
import { icon } from "./icons.js";
import { listenToKeys } from "./keys.js";
import { open } from "./navigation.js";
import { applyTheme } from "./settings/browser.js";
import { sentence } from "./words.js";

const [pairing, secret] = [byId("pairing"), byId("pairing-secret", HTMLInputElement)];

applyTheme();
installWorker();
for (const holder of document.querySelectorAll("[data-icon]")) holder.prepend(icon(holder.getAttribute("data-icon") ?? ""));

byId("pairing-form").onsubmit = async (event) => {
  event.preventDefault();
  fill(byId("pairing-problem"));
  try {
    await pair(secret.value.replace(/[^!-~]/g, ""));
    enter();
  } catch (error) {
    fill(byId("pairing-problem"), sentence(/** @type {Error} */ (error).message));
    secret.select();
  }
};

function enter() {
  pairing.remove();
  listenToKeys();
  open();
}

if (isPaired()) {
  enter();
} else {
  pairing.hidden = false;
  secret.focus();
}
