// What is installed, and what the user's markets have. Nothing can be installed from here.

import { call } from "./api.js";
import { show } from "./dialog.js";
import { el, exact, fill } from "./dom.js";

/** @import {Server} from "./types.js" */
/** @typedef {{id: string, version?: string, capabilities: string[], problem?: string}} Common */
/** @typedef {Common & {description: string, origin: string, enabled: boolean}} Plugin */
/** @typedef {Common & {summary: string, publisher?: string, market: string, can_leak: boolean}} Listed */

export function openPlugins() {
  const [installed, servers, market, builtIn] = [0, 1, 2, 3].map(() => el("div", "stack", el("p", "hint", "Loading…")));
  const section = (/** @type {string} */ title, /** @type {Node} */ content) => el("section", "stack", el("h3", {}, title), content);
  show("Plugins", section("Installed", installed), section("MCP servers", servers), section("In your markets", market), section("Built in", builtIn));

  load("plugin.list", [installed, builtIn], (/** @type {{plugins: Plugin[], problems: string[]}} */ { plugins, problems }) => {
    const of = (/** @type {boolean} */ isBuiltIn) => plugins.filter(({ origin }) => (origin === "built-in") === isBuiltIn).map(plugin);
    entries(installed, of(false), "None yet.", problems);
    entries(builtIn, of(true), "");
  });
  load("workbench.info", [servers], (/** @type {{mcp: Server[]}} */ { mcp }) => {
    const row = (/** @type {Server} */ { name, state, tools, problem, left_out }) => entry(name, state, `${tools.length} tools`, tools, problem ?? left_out.join("\n"));
    entries(servers, mcp.map(row), "None yet. Add one with “clat mcp add”.");
  });
  load("market.list", [market], (/** @type {{markets: unknown[], packages: Listed[], problems: string[]}} */ { markets, packages, problems }) => {
    entries(market, packages.map(listed), markets.length > 0 ? "They have nothing." : "You have no market. Add one with “clat plugin market add”.", problems);
  });
}

/**
 * @param {string} method
 * @param {HTMLElement[]} places
 * @param {(value: any) => void} drawAll
 */
function load(method, places, drawAll) {
  call(method).then(drawAll, (error) => places.forEach((place) => fill(place, el("p", "problem", error.message))));
}

/**
 * @param {HTMLElement} place
 * @param {HTMLElement[]} rows
 * @param {string} empty
 * @param {string[]} problems
 */
function entries(place, rows, empty, problems = []) {
  fill(place, ...problems.map((problem) => el("p", "problem", exact(problem))), rows.length > 0 ? el("div", "entries", ...rows) : el("p", "hint", empty));
}

/** @param {Plugin} plugin */
function plugin({ id, version, origin, enabled, description, capabilities, problem }) {
  const state = !enabled ? "off" : problem ? "broken" : origin === "built-in" ? "" : `${version} · ${origin}`;
  return entry(id, state, description, capabilities.map(may), problem);
}

/** @param {Listed} listed */
function listed({ id, version, publisher, market, summary, capabilities, can_leak }) {
  const lines = [...capabilities.map(may), ...(can_leak ? ["It can both read your data and send it out."] : [])];
  const row = entry(id, version ? `${version} · ${publisher} · ${market}` : "not available", summary, lines);
  if (version) row.append(el("pre", {}, `clat plugin install ${id} --market ${market}`));
  return row;
}

/** @param {string} capability */
function may(capability) {
  return `It may ${capability}.`;
}

/**
 * @param {string} name
 * @param {string} state
 * @param {string} about
 * @param {string[]} lines
 * @param {string} [problem]
 */
function entry(name, state, about, lines, problem) {
  const text = el("span", "grow", el("strong", {}, exact(name)), el("small", problem ? "bad verbatim" : "", exact(problem || about)));
  return el("details", {}, el("summary", {}, text, state && el("span", "badge", exact(state))), el("ul", {}, ...lines.map((line) => el("li", {}, exact(line)))));
}
