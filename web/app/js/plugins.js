// What is installed, and what the user's markets have. Nothing can be installed from here.

import { call } from "./api.js";
import { callSession } from "./current.js";
import { show } from "./dialog.js";
import { el, exact, fill } from "./dom.js";
import { counted, sentence } from "./words.js";

/** @import {Info, Server} from "./types.js" */
/** @typedef {{id: string, version?: string, capabilities: string[], problem?: string}} Common */
/** @typedef {Common & {description: string, origin: string, enabled: boolean}} Plugin */
/** @typedef {Common & {summary: string, publisher?: string, market: string, can_leak: boolean}} Listed */

const SERVERS_EVERY_MS = 1500;

export function openPlugins() {
  const [installed, servers, market, builtIn] = [0, 1, 2, 3].map(() => el("div", "stack", el("p", "hint", "Loading…")));
  const section = (/** @type {string} */ title, /** @type {Node} */ content) => el("section", "stack", el("h3", {}, title), content);
  show("Plugins", section("Installed", installed), section("MCP servers", servers), section("In your markets", market), section("Built in", builtIn));

  load("plugin.list", [installed, builtIn], (/** @type {{plugins: Plugin[], problems: string[]}} */ { plugins, problems }) => {
    const of = (/** @type {boolean} */ isBuiltIn) => plugins.filter(({ origin }) => (origin === "built-in") === isBuiltIn).map(plugin);
    entries(installed, of(false), "None yet.", problems);
    entries(builtIn, of(true), "");
  });
  watchServers(servers);
  load("market.list", [market], (/** @type {{markets: unknown[], packages: Listed[], problems: string[]}} */ { markets, packages, problems }) => {
    entries(market, packages.map(listed), markets.length > 0 ? "They have nothing." : "You have no market. Add one with “clat plugin market add”.", problems);
  });
}

/**
 * A server may start or die while the dialog is open.
 * @param {HTMLElement} place
 */
async function watchServers(place) {
  for (let known = ""; place.isConnected; await new Promise((resolve) => setTimeout(resolve, SERVERS_EVERY_MS))) {
    /** @type {Pick<Info, "mcp" | "mcp_problem">} */
    const { mcp, mcp_problem } = await callSession("workbench.info").catch((error) => ({ mcp: [], mcp_problem: error.message }));
    const now = JSON.stringify([mcp, mcp_problem]);
    if (now !== known) entries(place, mcp.map(server), "None yet. Add one with “clat mcp add”.", mcp_problem ? [mcp_problem] : []);
    known = now;
  }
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
  // What could not be read may well have had some.
  const none = problems.length === 0 && el("p", "hint", empty);
  fill(place, ...problems.map((problem) => el("p", "problem verbatim", exact(problem))), rows.length > 0 ? el("div", "entries", ...rows) : none);
}

/** @param {Server} server */
function server({ name, state, tools, problem, left_out }) {
  return entry(name, state, state === "ready" ? counted(tools.length, "tool") : "", tools, problem ?? left_out.join("\n"));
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
  const text = el("span", "grow", el("strong", {}, exact(name)), el("small", problem ? "bad verbatim" : "", exact(problem ? sentence(problem) : about)));
  return el("details", {}, el("summary", {}, text, state && el("span", state === "failed" || state === "broken" ? "badge bad" : "badge", exact(state))), el("ul", {}, ...lines.map((line) => el("li", {}, exact(line)))));
}
