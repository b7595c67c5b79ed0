// Modal dialogs. The browser keeps the focus in them, and Esc closes them.

import { button, el, exact } from "./dom.js";
import { icon } from "./icons.js";
import { sentence } from "./words.js";

/** @import {Child} from "./dom.js" */

/**
 * @param {string} title
 * @param {...Child} content
 */
export function show(title, ...content) {
  const close = Object.assign(button(icon("close"), () => dialog.close(), "quiet"), { ariaLabel: "Close" });
  const body = el("div", { className: "body", tabIndex: -1 }, ...content);
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { ariaLabel: title }, el("div", "bar", el("h2", "grow cut", title), close), body);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Resolves to whether the user went ahead.
 * @param {string} title
 * @param {Child} content
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function confirm(title, content, yes, look = "primary") {
  const cancel = button("Cancel", () => dialog.close());
  const form = el("form", "stack", content, el("div", "buttons", cancel, el("button", look, yes)));
  const dialog = show(title, form);
  dialog.classList.add("small");
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close(yes);
  };
  (form.querySelector("input") ?? cancel).focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === yes)));
}

export function confirmFullAccess() {
  const text = "Commands will run with no sandbox and all your rights, and nothing will ask, not even reading a secret file. It lasts for this session.";
  return confirm("Turn on Full Access?", el("p", {}, text), "Turn it on", "danger");
}

/**
 * Tells the user why something that they asked for failed, wherever they are looking.
 * @template Result
 * @param {Promise<Result>} work
 */
export async function attempt(work) {
  try {
    return await work;
  } catch (error) {
    document.querySelector(".toast")?.remove();
    const toast = el("p", { className: "toast", role: "alert" }, exact(sentence(/** @type {Error} */ (error).message)));
    toast.onclick = () => toast.remove();
    ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.querySelector("#main"))?.append(toast);
    setTimeout(() => toast.remove(), 10_000);
    return undefined;
  }
}
