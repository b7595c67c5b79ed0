// Opens the workbench, once this browser is paired.

import { Refusal, isPaired, pair } from "./api.js";
import { installWorker } from "./attention.js";
import { byId, fill } from "./dom.js";
import { icon } from "./icons.js";
import { applyTheme } from "./settings.js";
import { open } from "./workbench.js";

const [pairing, secret] = [byId("pairing"), byId("pairing-secret", HTMLInputElement)];

applyTheme();
installWorker();
for (const holder of document.querySelectorAll("[data-icon]")) holder.prepend(icon(holder.getAttribute("data-icon") ?? ""));

byId("pairing-form").onsubmit = async (event) => {
  event.preventDefault();
  try {
    await pair(secret.value.replace(/[^!-~]/g, ""));
    pairing.remove();
    open();
  } catch (error) {
    const isWrong = error instanceof Refusal && error.code === "unauthorized";
    fill(byId("pairing-problem"), isWrong ? "That is not it. A code works only once; the terminal shows the next." : "CLAT cannot be reached.");
    secret.select();
  }
};

if (isPaired()) {
  pairing.remove();
  open();
} else {
  pairing.hidden = false;
  secret.focus();
}
