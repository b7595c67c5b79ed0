// The keys that work anywhere on the page.

import { go, here } from "./address.js";
import { sessionId } from "./current.js";
import { byId } from "./dom.js";
import { setOpen } from "./layout.js";
import { focusCard } from "./question.js";
import { startSession } from "./sidebar.js";

/** @type {Record<string, () => void>} */
const WITH_ALT = {
  KeyA: () => focusCard([...document.querySelectorAll(".question")].find((card) => card.checkVisibility())),
  KeyK: () => {
    setOpen("sidebar", true);
    byId("search", HTMLInputElement).select();
    byId("search").focus();
  },
  KeyN: () => startSession(),
  KeyO: () => toggle("overview"),
  KeyR: () => toggle("review"),
};

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    const act = actionOf(event);
    if (!act || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    act();
  });
}

/** @param {KeyboardEvent} event */
function actionOf({ target, key, code, altKey, ctrlKey, metaKey }) {
  const isTyping = target instanceof HTMLElement && target.matches("input, textarea");
  if (ctrlKey || metaKey) return undefined;
  // On a Mac, Alt also types letters, but then it is not the letter on the key.
  if (altKey) return isTyping && code !== `Key${key.toUpperCase()}` ? undefined : WITH_ALT[code];
  return key === "/" && !isTyping ? () => byId(here().screen === "overview" ? "task" : "message").focus() : undefined;
}

/** @param {"overview" | "review"} screen */
function toggle(screen) {
  go({ screen: here().screen === screen ? "conversation" : screen, id: sessionId() });
}
