// Completes `/commands` and `@paths` in the composer.

import { callSession } from "./current.js";
import { byId, el, exact, fill } from "./dom.js";

/** @import {Info, View} from "./types.js" */

const MAX_PATHS = 30;
const [list, message] = [byId("completions"), byId("message", HTMLTextAreaElement)];

/** @type {Info["commands"]} */
let commands = [];
/** @type {Promise<{paths: string[]}> | undefined} */
let listing;
/** @type {{text: string, hint: string}[]} */
let offers = [];
let [selected, start] = [0, 0];

/** @param {Info["commands"]} known */
export function setCommands(known) {
  commands = known;
}

/** @param {string} text which may well be a message that begins with a path */
export function isCommand(text) {
  return /^\/[^\s/.]+(\s|$)/.test(text);
}

/** @returns {View} */
export function help() {
  return { kind: "table", columns: ["Command", "What it does"], rows: commands.map(({ name, description }) => ({ cells: [`/${name}`, description] })) };
}

export async function complete() {
  const before = message.value.slice(0, message.selectionStart);
  const word = /(?:^\/|(?<=^|\s)@)(?:\\ |\S)*$/.exec(before)?.[0] ?? "";
  const query = word.slice(1).replaceAll("\\ ", " ").toLowerCase();
  if (word[0] !== "@") listing = undefined;
  const { paths } = word[0] === "@" ? await (listing ??= callSession("project.paths").catch(() => ({ paths: [] }))) : { paths: [] };
  if (before !== message.value.slice(0, message.selectionStart)) return;

  const named = commands.filter(({ name }) => word[0] === "/" && name.includes(query));
  named.sort((a, b) => Number(b.name === query) - Number(a.name === query) || a.name.indexOf(query) - b.name.indexOf(query));
  const found = paths.filter((/** @type {string} */ path) => path.toLowerCase().includes(query)).sort((/** @type {string} */ a, /** @type {string} */ b) => a.length - b.length);
  offers = [
    ...named.map(({ name, description }) => ({ text: `/${name}`, hint: description })),
    ...found.slice(0, MAX_PATHS).map((/** @type {string} */ path) => ({ text: `@${path}`, hint: "" })),
  ];
  [selected, start] = [0, before.length - word.length];
  render();
}

export function dismiss() {
  listing = undefined;
  offers = [];
  render();
}

/**
 * Whether the list has taken the key.
 * @param {KeyboardEvent} event
 */
export function takeKey({ key, shiftKey }) {
  if (offers.length === 0 || shiftKey) return false;
  const isTyped = escaped(offers[selected].text) === message.value.slice(start, message.selectionStart);
  if (key === "ArrowDown" || key === "ArrowUp") selected = (selected + (key === "ArrowUp" ? offers.length - 1 : 1)) % offers.length;
  else if (key === "Tab" || (key === "Enter" && !isTyped)) accept(selected);
  else if (key === "Escape") offers = [];
  else return false;
  render();
  return true;
}

/**
 * A space would end the path. Quotes would do too, but nothing can be completed after them.
 * @param {string} text
 */
function escaped(text) {
  return text.replaceAll(" ", "\\ ");
}

/** @param {number} index */
function accept(index) {
  const text = escaped(offers[index].text);
  message.setRangeText(text.endsWith("/") ? text : `${text} `, start, message.selectionStart, "end");
  dismiss();
  message.dispatchEvent(new Event("input"));
}

function render() {
  const rows = offers.map(({ text, hint }, index) => {
    const row = el("li", { id: `completion-${index}`, role: "option", ariaSelected: `${index === selected}` }, el("strong", {}, exact(text)), hint && el("span", "cut", exact(hint)));
    row.onmousedown = (event) => {
      event.preventDefault();
      accept(index);
    };
    return row;
  });
  fill(list, ...rows).hidden = rows.length === 0;
  message.setAttribute("aria-activedescendant", rows[selected]?.id ?? "");
  rows[selected]?.scrollIntoView({ block: "nearest" });
}
