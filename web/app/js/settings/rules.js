// The settings' section on standing rules, which “Always allow” makes.

import { callSession } from "../current.js";
import { attempt } from "../dialog.js";
import { el, exact, fill } from "../dom.js";
import { keepingFocus } from "../focus.js";
import { sentence } from "../words.js";

/** @typedef {{id: string | number, text: string}} Rule */

export function rules() {
  const heading = el("h3", { tabIndex: -1 }, "Standing rules");
  const place = el("div");
  async function render() {
    const content = await callSession("rule.list").then(list, (error) => el("p", "problem verbatim", exact(sentence(error.message))));
    keepingFocus(place, () => fill(place, content), heading);
  }
  /** @param {{rules: Rule[]}} listed */
  function list({ rules }) {
    const entries = el("ul", "entries", ...rules.map(row));
    entries.dataset.empty = "You have none. “Always allow” in a question makes one.";
    return entries;
  }
  /** @param {Rule} rule */
  function row({ id, text }) {
    const remove = el("button", { type: "button" }, "Remove");
    // By the second click of a double one, another rule may have taken this one's place.
    remove.onclick = ({ detail }) => detail < 2 && attempt(callSession("rule.remove", { id })).then(render);
    return el("li", {}, el("span", "grow", exact(text)), remove);
  }
  render();
  return el("section", { className: "stack", ariaLabel: "Standing rules" }, heading, place);
}
