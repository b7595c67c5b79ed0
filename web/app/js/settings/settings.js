// The settings dialog: models, remote control, and this browser's own preferences.

import { call, unpair } from "./api.js";
import { notifications, setNotifications } from "./attention.js";
import { runCommand } from "./composer.js";
import { attempt, confirm, show } from "./dialog.js";
import { button, el, exact, fill } from "./dom.js";
import { closeDrawers } from "./layout.js";
import { wechat } from "./wechat.js";

/** @typedef {{name: string, model?: string, base_url?: string, key?: string, problem?: string}} Profile */
/** @typedef {{state: string, value?: string | number}} Override */

const THEME = "theme";
const NUMBERS = { temperature: "Temperature", output_limit: "Longest reply, in tokens", max_context_tokens: "Context window, in tokens" };

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
}

export async function openSettings() {
  const models = el("div", "stack");
  const dialog = show("Settings", models, wechat(), browser());
  const leaveFor = (/** @type {string} */ command) => {
    dialog.close();
    closeDrawers();
    runCommand(command);
  };
  const change = (/** @type {string} */ method, /** @type {object} */ parameters) => attempt(call(method, parameters));

  const profile = (/** @type {Profile} */ { name, model, base_url, problem }, /** @type {boolean} */ isInUse) => {
    const remove = async () => {
      const isSure = await confirm(`Remove ${name}?`, el("p", {}, "Its saved key is removed with it."), "Remove", "danger");
      if (isSure) change("model.profile.delete", { name }).then(render);
    };
    const use = isInUse ? el("span", "badge", "In use") : button("Use", () => change("model.profile.activate", { name }).then(render));
    const about = el("div", "grow", el("strong", {}, exact(name)), el("small", problem ? "bad" : "", exact(problem ?? `${model} · ${base_url}`)));
    return el("li", {}, about, use, button("Edit", () => leaveFor(`/model edit ${name}`)), button("Remove", remove));
  };
  const override = (/** @type {string} */ field, /** @type {string} */ label, /** @type {HTMLInputElement | HTMLSelectElement} */ control, /** @type {Override} */ { value }) => {
    control.value = `${value ?? ""}`;
    control.onchange = async () => {
      const typed = control instanceof HTMLInputElement ? control.valueAsNumber : control.value;
      const wish = control.value ? { state: "set", value: typed } : { state: "inherit" };
      if (!(await change("model.overrides.set", { field, ...wish }))) render();
    };
    return el("label", "field", label, control);
  };
  async function render() {
    const settings = await attempt(call("model.settings.get"));
    if (!settings) return;
    const { model, profiles, overrides } = settings;
    const rows = profiles.map((/** @type {Profile} */ each) => profile(each, each.name === model.profile));
    const levels = select({ "": "As the profile says", low: "Low", medium: "Medium", high: "High", max: "Max" });
    const numbers = Object.entries(NUMBERS).map(([field, label]) => {
      return override(field, label, el("input", { type: "number", min: "0", step: "any", placeholder: "As the profile says" }), overrides[field]);
    });
    const list = Object.assign(el("ul", "entries", ...rows), { ariaLabel: "Model profiles" });
    list.dataset.empty = "You have no saved profile.";
    fill(
      models,
      el("div", "bar", el("h3", "grow", "Models"), button("Add a model", () => leaveFor("/model add"))),
      list,
      model.model && el("h3", {}, `${exact(model.model)}, until you pick another`),
      model.model && el("div", "grid", override("thinking_level", "Reasoning", levels, overrides.thinking_level), ...numbers),
    );
  }
  await render();
}

function browser() {
  const theme = select({ "": "As the system", light: "Light", dark: "Dark" });
  theme.value = localStorage.getItem(THEME) ?? "";
  theme.onchange = () => {
    localStorage.setItem(THEME, theme.value);
    applyTheme();
  };
  const notify = el("input", { type: "checkbox", checked: notifications() });
  notify.onchange = () => attempt(setNotifications(notify.checked)).then(() => (notify.checked = notifications()));
  const keys = { Enter: "Send", "Shift Enter": "New line", Esc: "Stop the run", "Alt A": "Go to the question", "Alt K": "Search sessions", "Alt N": "New session", "/": "Go to the message" };
  return el(
    "div",
    "stack",
    el("div", "bar", el("h3", "grow", "This browser"), button("Unpair", unpair)),
    el("div", "grid", el("label", "field", "Theme", theme), el("label", "choice", notify, "Notify me when CLAT needs me")),
    el("h3", {}, "Keys"),
    el("ul", "grid legend", ...Object.entries(keys).map(([key, meaning]) => el("li", {}, el("span", "grow", meaning), el("kbd", {}, key)))),
  );
}

/** @param {Record<string, string>} options */
function select(options) {
  return el("select", {}, ...Object.entries(options).map(([value, label]) => el("option", { value }, label)));
}
