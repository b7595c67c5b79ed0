// The card of one approval or form, for any session. Whoever shows it takes it away once it is resolved.

import { call, isRefusal } from "./api.js";
import { attempt, confirmFullAccess } from "./dialog.js";
import { button, el, exact, fill, scrollable } from "./dom.js";
import { icon } from "./icons.js";
import { draw } from "./views.js";

/** @import {Child} from "./dom.js" */
/** @import {Approval, Field, Form} from "./types.js" */

/** A click that was meant for what stood there before is over by then. */
export const ARMING_MS = 400;
const FULL_ACCESS = "danger-full-access";

/**
 * @param {string} session_id
 * @param {Approval} request
 */
export function approvalCard(session_id, { id, child, tool, reason, preview, rules = [], modes = [], lasts, offers_session, arguments: given }) {
  const answer = (/** @type {object} */ decision) => respond(card, "approval.respond", { session_id, rpc_id: id, ...decision });
  const inMode = async (/** @type {string} */ mode) => {
    if (mode !== FULL_ACCESS || (await confirmFullAccess())) answer({ decision: "allow_in_mode", mode, confirm: mode });
  };
  const feedback = el("input", { className: "grow", placeholder: "Or deny it, and say why", ariaLabel: "Why you deny it" });
  const controls = [
    button(lasts ? "Allow" : "Allow once", () => answer({ decision: "allow" }), "primary"),
    offers_session && button("Allow for this session", () => answer({ decision: "allow_for_session" })),
    rules.length > 0 && button("Always allow", () => answer({ decision: "allow_always" })),
    ...modes.slice(0, 1).map((mode) => button(`Allow in ${mode === FULL_ACCESS ? "Full Access" : "Project Write"}`, () => inMode(mode))),
    el("div", "bar grow", feedback, el("button", {}, "Deny")),
  ];
  const details = JSON.stringify(given) !== "{}" && el("details", "aside", el("summary", {}, "Arguments"), el("pre", {}, exact(JSON.stringify(given, null, 2))));
  const always = rules.length > 0 && el("p", "hint", `“Always” allows ${rules.map(described).join(" and ")} in this project.`);
  const title = `Allow ${child ? `${child}'s ` : ""}${tool} to ${reason}?`;
  /** @type {HTMLFormElement} */
  const card = frame(title, [...preview.map(draw), details], always, el("div", "buttons", ...controls));
  card.onsubmit = (event) => {
    event.preventDefault();
    answer({ decision: "deny", feedback: feedback.value.trim() || null });
  };
  return card;
}

/**
 * @param {string} session_id
 * @param {Form} form
 */
export function formCard(session_id, { id, title, text, fields }) {
  // The overview and the conversation may both have a card for it.
  const inputs = fields.map((field) => input(field, crypto.randomUUID(), title));
  const answer = (/** @type {object} */ answer) => respond(card, "question.respond", { session_id, rpc_id: id, answer });
  const controls = el("div", "buttons", el("button", "primary", "Continue"), button("Skip", () => answer({ kind: "declined" })));
  /** @type {HTMLFormElement} */
  const card = frame(title, [text && el("p", "verbatim", exact(text)), ...inputs.map(({ element }) => element)], controls);
  card.classList.add("form");
  card.onsubmit = (event) => {
    event.preventDefault();
    answer({ kind: "values", value: inputs.map(({ read }) => read()) });
  };
  return card;
}

/**
 * While its controls are still disabled the card itself takes the focus, so that a key
 * which is pasted early does not land in a message.
 * @param {Element | null | undefined} card
 */
export function focusCard(card) {
  if (card instanceof HTMLElement && card.querySelector("fieldset:disabled")) {
    card.tabIndex = -1;
    card.focus();
    return void card.addEventListener("armed", () => document.activeElement === card && focusCard(card));
  }
  const control = card?.querySelector(".body input:is(:checked, :not([type=radio]))") ?? card?.querySelector(".buttons button");
  if (control instanceof HTMLElement) control.focus();
}

/**
 * Only `content` scrolls, so what answers the question is always in view.
 * @param {string} title
 * @param {Child[]} content
 * @param {...Child} footer
 */
function frame(title, content, ...footer) {
  const inner = el("div", "content", ...content);
  const body = scrollable(el("div", "body", inner));
  const more = el("span", { className: "more", ariaHidden: "true", hidden: true }, icon("down"), "More below");
  const showMore = () => (more.hidden = body.scrollHeight - body.scrollTop - body.clientHeight < 8);
  more.onclick = () => body.scrollBy({ top: body.clientHeight * 0.8 });
  body.onscroll = showMore;
  const sizes = new ResizeObserver(showMore);
  for (const box of [body, inner]) sizes.observe(box);

  const fields = el("fieldset", { disabled: true }, el("h2", { role: "alert" }, exact(title)), el("div", "window", body, more), ...footer);
  const card = el("form", { className: "question", ariaLabel: "A question for you" }, fields);
  setTimeout(() => {
    fields.disabled = false;
    card.dispatchEvent(new Event("armed"));
  }, ARMING_MS);
  return card;
}

/**
 * The card gets the event `answering` first, and `answered` once the server has the answer.
 * @param {HTMLElement} card
 * @param {string} method
 * @param {object} parameters
 */
async function respond(card, method, parameters) {
  // Another tab may have been first.
  const unlessLate = (/** @type {unknown} */ error) => isRefusal(error, "not-pending") || Promise.reject(error);
  card.dispatchEvent(new Event("answering", { bubbles: true }));
  if (await attempt(call(method, parameters).catch(unlessLate))) card.dispatchEvent(new Event("answered", { bubbles: true }));
}

/**
 * @param {Field} field
 * @param {string} name
 * @param {string} title
 * @returns {{element: HTMLElement, read: () => string}}
 */
function input({ label, kind, initial = "", choices, allow_custom }, name, title) {
  const typed = el("input", { type: kind === "secret" ? "password" : "text", value: initial, autocomplete: "off", ariaLabel: label || title });
  if (!choices) return { element: el("label", "field", exact(label), typed), read: () => typed.value };

  const radios = choices.map(({ value }, index) => el("input", { type: "radio", name, value, checked: index === 0 }));
  const rows = choices.map(({ label, description = "" }, index) => el("label", "choice", radios[index], el("span", {}, exact(label), el("small", {}, exact(description)))));
  Object.assign(typed, { placeholder: "Or type your own", ariaLabel: "Your own answer" });
  typed.oninput = () => radios.forEach((radio, index) => (radio.checked = !typed.value && index === 0));
  const element = fill(el("div", { className: "field", role: "radiogroup", ariaLabel: label || title }), exact(label), ...rows, allow_custom && typed);
  return { element, read: () => radios.find((radio) => radio.checked)?.value ?? typed.value };
}

/** @param {Record<string, string | boolean | string[]>} rule */
function described({ command, exact: isExact, host, connect, folder, read, secrets, tool, sampling, network, keep_alive }) {
  const words = [
    command && `‘${command}${isExact || host ? "" : " …"}’`,
    host && `${command ? "of URLs on" : "reaching"} ${host}`,
    connect && `connecting to ${connect}`,
    folder && `writing in ${folder}`,
    read && `reading ${read}`,
    tool && `the tool ${tool}`,
    sampling && `${sampling} to ask the model`,
    network && !host && "with the network",
    Array.isArray(secrets) && `to have ${secrets.join(" and ")}`,
    keep_alive && "left running",
  ];
  return exact(words.filter(Boolean).join(" "));
}
