// The settings' section on remote control from WeChat.

import { call } from "../api.js";
import { attempt, confirm } from "../dialog.js";
import { button, el, exact, fill } from "../dom.js";
import { keepingFocus } from "../focus.js";

/** @typedef {{bound: boolean, serving: boolean, users: string[], suspended: string[], waiting: number, unsent: number}} Status */

const PAUSE_MS = 1000;
/** @type {Record<string, string>} */
const ENDINGS = {
  expired: "The code has expired. Try again.",
  blocked: "Those were too many wrong digits. Try again.",
  already_bound: "WeChat says that this account is bound already. Remove the bot on the phone first.",
};

export function wechat() {
  const [status, task] = [el("div", "stack"), el("div", { className: "stack", role: "status" })];
  const section = el("section", { className: "stack", ariaLabel: "WeChat" }, status, task);
  let known = "";

  async function refresh() {
    /** @type {Status | undefined} */
    const now = await call("wechat.binding.status").catch(() => undefined);
    if (!now || known === JSON.stringify(now)) return;
    // Whoever was to pair has done so.
    if (known && now.users.length > JSON.parse(known).users.length) fill(task);
    known = JSON.stringify(now);
    const controls = now.bound ? [button("Pair a user", pair), button("Unbind", unbind)] : [button("Bind WeChat", () => bind(task).then(refresh))];
    const list = el("ul", "entries", ...now.users.map((id) => user(id, true)), ...now.suspended.map((id) => user(id, false)));
    list.dataset.empty = "Nobody has paired, so nobody may write.";
    const heading = el("div", "bar", el("h3", "grow", "WeChat"), ...controls);
    keepingFocus(status, () => fill(status, heading, el("p", "hint", about(now)), now.bound && list));
  }
  /** @param {string} user_id @param {boolean} isAllowed */
  function user(user_id, isAllowed) {
    const change = (/** @type {string} */ method) => () => attempt(call(method, { user_id, allowed: !isAllowed })).then(refresh);
    const name = el("div", "grow", exact(user_id), !isAllowed && el("small", {}, "Suspended"));
    return el("li", {}, name, button(isAllowed ? "Suspend" : "Allow", change("wechat.user.allow")), button("Remove", change("wechat.user.remove")));
  }
  async function pair() {
    const made = await attempt(call("wechat.pairing.create"));
    if (made) fill(task, el("p", {}, "Send the bot ", el("kbd", {}, `/pair ${made.code}`), " within an hour. That user can then have CLAT work in this project."));
  }
  async function unbind() {
    const text = el("p", {}, "The paired users and their waiting messages are forgotten. Their sessions stay.");
    if (!(await confirm("Unbind WeChat?", text, "Unbind", "danger"))) return;
    await attempt(call("wechat.binding.unbind", { confirm: "unbind-wechat" }));
    fill(task);
    refresh();
  }

  refresh();
  const timer = setInterval(() => (section.isConnected ? refresh() : clearInterval(timer)), PAUSE_MS);
  return section;
}

/** @param {Status} status */
function about({ bound, serving, waiting, unsent }) {
  if (!bound) return "Give CLAT tasks from your phone. Messages and replies pass through Tencent's servers.";
  if (!serving) return "It is bound. To take messages, start this server with --im wechat.";
  return `This server takes messages: ${waiting} with no reply yet, ${unsent} to send.`;
}

/** @param {HTMLElement} place */
async function bind(place) {
  const begun = await attempt(call("wechat.binding.start"));
  if (!begun) return;
  const src = URL.createObjectURL(new Blob([begun.qr_svg], { type: "image/svg+xml" }));
  const code = el("img", { src, alt: "The QR code to scan", width: 240, height: 240, onload: () => URL.revokeObjectURL(src) });
  const step = el("div", "stack centre", "Scan this with WeChat.");
  fill(place, code, step).scrollIntoView({ block: "nearest" });
  for (let verify_code; code.isConnected; ) {
    /** @type {{state: string} | undefined} */
    const polled = await attempt(call("wechat.binding.poll", { verify_code }));
    if (!code.isConnected) return;
    if (!polled || polled.state === "bound" || polled.state in ENDINGS) return void fill(place, el("p", "problem", ENDINGS[polled?.state ?? ""]));
    if (polled.state === "scanned") fill(step, "Scanned. Confirm it on the phone.");
    verify_code = await (polled.state === "needs_code" ? askDigits(step, Boolean(verify_code)) : new Promise((resolve) => setTimeout(resolve, PAUSE_MS)));
  }
}

/**
 * @param {HTMLElement} place
 * @param {boolean} wereWrong
 * @returns {Promise<string>}
 */
function askDigits(place, wereWrong) {
  const digits = el("input", { className: "grow", inputMode: "numeric", required: true, placeholder: "The digits on the phone", ariaLabel: "The digits on the phone" });
  const form = el("form", "bar", digits, el("button", "primary", "Continue"));
  fill(place, wereWrong && el("p", "problem", "Those were not the digits."), form);
  digits.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      fill(place, "Checking…");
      resolve(digits.value.trim());
    };
  });
}
