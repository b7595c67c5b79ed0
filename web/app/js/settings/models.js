// The settings' section on models: the saved profiles, and what is overridden of the one in use.

import { go } from "../address.js";
import { runCommand } from "../commands.js";
import { callSession, sessionId } from "../current.js";
import { attempt, confirm } from "../dialog.js";
import { button, el, exact, fill, setText } from "../dom.js";
import { keepingFocus, keyed } from "../focus.js";
import * as questions from "../questions.js";
import { sentence } from "../words.js";
import { numberField, readAmount, readTokens, select } from "./fields.js";
import { editProfile } from "./profile.js";

/** @import {Preset, Profile} from "../types.js" */
/** @typedef {Record<string, {state: string, value?: string | number}>} Overrides */

const INHERITED = "As the profile says";

export function models() {
  const section = el("section", { className: "stack", ariaLabel: "Models" });
  async function render() {
    /** @type {{model: {model: string}, in_use: string | null, profiles: Profile[], presets: Preset[], overrides: Overrides} | undefined} */
    const settings = await attempt(callSession("model.settings.get"));
    if (!settings) return;
    const { model, in_use, profiles, presets, overrides } = settings;
    const rows = profiles.map((profile) => profileRow(profile, profile.name === in_use, presets, render));
    const list = el("ul", { className: "entries", ariaLabel: "Model profiles" }, ...rows);
    list.dataset.empty = "You have no saved profile.";
    const heading = el("div", "bar", el("h3", "grow", "Models"), keyed("add", button("Add a model", addModel)));
    keepingFocus(section, () => fill(section, heading, list, model.model && overridesForm(model.model, overrides)));
  }
  render();
  return section;
}

/** The wizard is a command's forms, above the composer. */
export async function addModel() {
  document.querySelector("dialog")?.close();
  await go({ screen: "conversation", id: sessionId() });
  if (questions.hasForm()) questions.focus();
  else runCommand("/model add");
}

/**
 * @param {Profile} profile
 * @param {boolean} isInUse
 * @param {Preset[]} presets
 * @param {() => Promise<void>} render
 */
function profileRow(profile, isInUse, presets, render) {
  const { name, model, base_url, price, problem } = profile;
  const change = (/** @type {string} */ method) => attempt(callSession(method, { name })).then(render);
  const remove = async () => {
    const isSure = await confirm(`Remove ${exact(name)}?`, el("p", {}, "Its saved key is removed with it."), "Remove", "danger");
    if (isSure) change("model.profile.delete");
  };
  const facts = [model, base_url, price && `$${price.input} in, $${price.output} out`].filter(Boolean).join(" · ");
  const about = el("div", "grow", el("strong", {}, exact(name)), el("small", problem ? "bad" : "", exact(problem ?? facts)));
  // The two share a key, so that the focus stays in the row when Use has given way to its mark.
  const use = isInUse ? el("span", "badge", "In use") : keyed(name, button("Use", () => change("model.profile.activate")));
  const edit = keyed(isInUse ? name : `edit ${name}`, button("Edit", () => editProfile(profile, presets).then(render)));
  return el("li", {}, about, use, edit, keyed(`remove ${name}`, button("Remove", remove)));
}

/**
 * @param {string} model
 * @param {Overrides} overrides
 */
function overridesForm(model, overrides) {
  const problem = el("p", { className: "problem", role: "alert" });
  /**
   * @param {string} field
   * @param {string} label
   * @param {HTMLInputElement | HTMLSelectElement} control
   * @param {() => string | number | undefined} read
   */
  const override = (field, label, control, read) => {
    control.value = `${overrides[field].value ?? ""}`;
    control.onchange = async () => {
      try {
        const value = read();
        await callSession("model.overrides.set", value === undefined ? { field, state: "inherit" } : { field, state: "set", value });
        control.ariaInvalid = null;
        setText(problem, "");
      } catch (error) {
        control.ariaInvalid = "true";
        setText(problem, exact(sentence(/** @type {Error} */ (error).message)));
      }
    };
    return el("label", "field", label, keyed(field, control));
  };
  const level = select({ "": INHERITED, low: "Low", medium: "Medium", high: "High", max: "Max" });
  const [temperature, reply, context] = [0, 1, 2].map(() => numberField(undefined, INHERITED));
  const fields = [
    override("thinking_level", "Reasoning", level, () => level.value || undefined),
    override("temperature", "Temperature", temperature, () => readAmount(temperature, "The temperature")),
    override("output_limit", "Longest reply, in tokens", reply, () => readTokens(reply, "The longest reply")),
    override("max_context_tokens", "Context window, in tokens", context, () => readTokens(context, "The context window")),
  ];
  return el("div", "stack", el("h3", {}, `${exact(model)}, until you pick another`), el("div", "grid", ...fields), problem);
}
