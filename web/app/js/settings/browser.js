// The settings' section on this browser: its theme, its notifications, its pairing and the keys.

import { unpair } from "../api.js";
import { notifications, setNotifications } from "../attention.js";
import { attempt, confirm } from "../dialog.js";
import { button, el } from "../dom.js";
import { discardAllImages } from "../drafts.js";
import { clearStores } from "../store.js";
import { select } from "./fields.js";

const THEME = "theme";
const KEYS = {
  Enter: "Send",
  "Shift Enter": "New line",
  Esc: "Stop the run",
  "/": "Go to the message",
  "Alt A": "Go to the question",
  "Alt K": "Search sessions",
  "Alt N": "New session",
  "Alt O": "Overview",
  "Alt R": "Review",
  "N, P": "Next or previous file",
};

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

export function browser() {
  const theme = select({ "": "As the system", light: "Light", dark: "Dark" });
  theme.value = localStorage.getItem(THEME) ?? "";
  theme.onchange = () => {
    localStorage.setItem(THEME, theme.value);
    applyTheme();
  };
  const notify = el("input", { type: "checkbox", checked: notifications() });
  notify.onchange = () => attempt(setNotifications(notify.checked)).then(() => (notify.checked = notifications()));
  return el(
    "div",
    "stack",
    el("div", "bar", el("h3", "grow", "This browser"), button("Unpair", leave)),
    el("div", "grid", el("label", "field", "Theme", theme), el("label", "choice", notify, "Notify me when CLAT needs me")),
    el("h3", {}, "Keys"),
    el("ul", "grid legend", ...Object.entries(KEYS).map(([key, meaning]) => el("li", {}, el("span", "grow", meaning), el("kbd", {}, key)))),
  );
}

async function leave() {
  const text = el("p", {}, "Every tab of this browser is locked out, and the drafts and comments that you have not sent are removed.");
  if (!(await confirm("Unpair this browser?", text, "Unpair", "danger"))) return;
  await discardAllImages();
  clearStores();
  unpair();
}

addEventListener("storage", ({ key }) => key === THEME && applyTheme());
