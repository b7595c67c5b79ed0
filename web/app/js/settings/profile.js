// The dialog that edits a saved profile. It never changes which profile is in use.
//
// A key is for one server. When the address names another, the dialog says so before anything is
// saved, and whatever would carry the old key there is taken out of the profile.

import { callSession } from "../current.js";
import { show } from "../dialog.js";
import { button, el, exact, setText } from "../dom.js";
import { sentence } from "../words.js";
import { numberField, readAmount, readTokens } from "./fields.js";

/** @import {Preset, Profile} from "../types.js" */

/**
 * Resolves once the dialog has closed.
 * @param {Profile} profile
 * @param {Preset[]} presets
 */
export function editProfile(profile, presets) {
  const fields = new Fields(profile, presets.find(({ id }) => id === profile.preset));
  const problem = el("p", { className: "problem", role: "alert" });
  const controls = el("div", "buttons", button("Cancel", () => dialog.close()), el("button", "primary", "Save"));
  const form = el("form", "stack", ...fields.elements(), problem, controls);
  const dialog = show(`Edit ${exact(profile.name)}`, form);
  dialog.classList.add("medium");
  fields.name.focus();
  form.oninput = () => setText(problem, "");
  let { name } = profile;
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const [changes, to] = [fields.changes(), fields.name.value.trim()];
      if (to !== name) await callSession("model.profile.rename", { name, to });
      name = to;
      if (changes.key || Object.keys(changes.profile).length > 0) await callSession("model.profile.save", { name, ...changes });
      dialog.close();
    } catch (error) {
      setText(problem, exact(sentence(/** @type {Error} */ (error).message)));
    }
  };
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}

class Fields {
  #profile;
  #preset;
  #model;
  #address;
  #key = el("input", { type: "password", autocomplete: "new-password" });
  #keyNote = el("small", { id: "key-note", role: "status" });
  #window;
  /** For input, output and cached input. */
  #prices;

  /**
   * @param {Profile} profile
   * @param {Preset | undefined} preset
   */
  constructor(profile, preset) {
    const text = (/** @type {string | undefined} */ value) => el("input", { value: value ?? "", required: true, spellcheck: false, autocomplete: "off" });
    const { input, output, cache_read } = profile.price ?? {};
    this.#profile = profile;
    this.#preset = preset;
    this.name = text(profile.name);
    this.#model = text(profile.model);
    this.#address = text(profile.base_url);
    this.#window = numberField(profile.context_tokens, "Not known");
    this.#prices = [numberField(input, "Not known"), numberField(output, "Not known"), numberField(cache_read, "As input")];
    this.#key.setAttribute("aria-describedby", this.#keyNote.id);
    this.#address.oninput = () => this.#explainKey();
    this.#model.oninput = () => this.#forgetFacts();
    this.#explainKey();
  }

  elements() {
    const field = (/** @type {string} */ label, /** @type {HTMLElement} */ control) => el("label", "field", label, control);
    const [input, output, cached] = this.#prices;
    return [
      el("div", "grid", field("Name", this.name), field("Model", this.#model)),
      field("Address", this.#address),
      el("div", "field", field("API key", this.#key), this.#keyNote),
      field("Context window, in tokens", this.#window),
      el("fieldset", "prices", el("legend", {}, "Price, in dollars for a million tokens"), field("Input", input), field("Output", output), field("Cached input", cached)),
    ];
  }

  /**
   * Only what the user has changed, since the rest is shown masked or filled in from the preset.
   * It throws what to tell the user.
   */
  changes() {
    /** @type {Record<string, unknown>} */
    const profile = {};
    const [model, address, key] = [this.#model, this.#address, this.#key].map(({ value }) => value.trim());
    if (model !== this.#profile.model) Object.assign(profile, { model, context_tokens: null, max_output_tokens: null, images: null, price: null });
    if (address !== this.#profile.base_url) profile.base_url = address;
    if (this.#isMoving()) Object.assign(profile, { headers: null, key_env: null, key_command: null });
    if (key) Object.assign(profile, { key_env: null, key_command: null });
    if (this.#needsNewKey() && !key) throw new Error(`Type the key for ${originOf(address) ?? address}.`);
    const window = readTokens(this.#window, "The context window");
    if (window !== this.#profile.context_tokens || profile.model) profile.context_tokens = window ?? null;
    const price = this.#price();
    if (profile.model || ["input", "output", "cache_read"].some((part) => Reflect.get(price ?? {}, part) !== Reflect.get(this.#profile.price ?? {}, part))) profile.price = price;
    return { profile, key: key || undefined };
  }

  #price() {
    const [input, output, cache_read] = this.#prices.map((field) => readAmount(field, "A price"));
    if (input === undefined && output === undefined && cache_read === undefined) return null;
    if (input === undefined || output === undefined) throw new Error("Give the price of both input and output, or of neither.");
    const kept = this.#model.value.trim() === this.#profile.model ? this.#profile.price : {};
    return { ...kept, input, output, cache_read };
  }

  #isMoving() {
    return originOf(this.#address.value) !== originOf(this.#profile.base_url ?? "");
  }

  /** Without a saved key, a vendor's profile would fall back on the vendor's variable, wherever its address leads. */
  #needsNewKey() {
    return this.#isMoving() && Boolean(this.#preset?.needs_key);
  }

  #explainKey() {
    const { key, headers } = this.#profile;
    this.#keyNote.className = this.#isMoving() ? "caution" : "";
    if (!this.#isMoving()) return setText(this.#keyNote, key ? `Leave it empty to keep ${sourceOf(key)}.` : "It has no key.");
    const variable = this.#preset?.key_env;
    const ifEmpty = variable ? `If you leave it empty and ${variable} is set, that is sent there.` : "If you leave it empty, none is sent.";
    const notes = [
      key && key !== variable ? "This is another server, so the present key is not sent to it." : "This is another server.",
      this.#needsNewKey() ? "Type its key." : ifEmpty,
      headers && "The extra headers are dropped.",
    ];
    setText(this.#keyNote, notes.filter(Boolean).join(" "));
  }

  /** What was known of one model does not hold for another. */
  #forgetFacts() {
    const { model, context_tokens, price } = this.#profile;
    const known = [context_tokens, price?.input, price?.output, price?.cache_read];
    [this.#window, ...this.#prices].forEach((field, index) => {
      const old = `${known[index] ?? ""}`;
      if (this.#model.value.trim() === model) field.value ||= old;
      else if (field.value === old) field.value = "";
    });
  }
}

/** @param {string} address */
function originOf(address) {
  return URL.parse(address.trim())?.origin;
}

/** @param {string} key where the server says that it comes from */
function sourceOf(key) {
  return { saved: "the saved key", command: "the key command", login: "the login" }[key] ?? `taking it from ${exact(key)}`;
}
