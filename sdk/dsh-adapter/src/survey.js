// What plugins offer and need, found by starting them.

import { Host } from "./host.js";
import { instructions, load, missingServices, pluginOf } from "./load.js";

/** @import { Context, Plugin } from "@deepseek-ai/cordis" */
/** @import { Entry } from "./load.js" */

/**
 * @typedef {object} Survey
 * @property {{ name: string, shape: "function" | "object" | "class", services: string[] }[]} plugins
 * @property {string[]} tools
 * @property {string[]} sections Of the system prompt.
 * @property {{ search: string[], fetch: string[] }} providers
 * @property {Record<string, true | string[]>} capabilities For a package's manifest.
 * @property {string[]} warnings What will not work as it does in DSH.
 */

/** These come from DSH's own loop, for which CLAT's stands in. */
const SILENT_EVENTS = /^(agent|session|subagent|approval|settings)\//;

/**
 * Rejects if a plugin fails or lacks a service.
 * @param {Record<string, Entry>} entries @returns {Promise<Survey>}
 */
export async function survey(entries) {
  const { ctx, parts } = await load(entries, new Host());
  try {
    const plugins = [...parts].map(([name, fibers]) => ({
      name,
      shape: shapeOf(pluginOf(name, entries[name])),
      services: [...new Set(fibers.flatMap((fiber) => Object.keys(fiber.inject)))],
    }));
    const services = new Set(plugins.flatMap((plugin) => plugin.services));
    const offer = { tools: ctx.tools.schemas().map(({ name }) => name), sections: (await instructions(ctx)).names, providers: providersOf(ctx) };
    const hasProviders = Object.values(offer.providers).flat().length > 0;

    const warnings = [...parts].flatMap(([name, fibers]) => [
      ...fibers.flatMap(missingServices).map((service) => `A part of ${name} stays off, as nothing provides the service ${service}.`),
      ...Object.entries(ctx.events._hooks)
        .filter(([event, hooks]) => SILENT_EVENTS.test(event) && hooks.some((hook) => fibers.includes(hook.ctx.fiber)))
        .map(([event]) => `${name} listens for ${event}, which never happens in CLAT.`),
    ]);
    if (services.has("web") && !hasProviders) warnings.push("Nothing provides web search or fetch. Add a plugin that does.");
    if (services.has("sessions") || services.has("agents")) warnings.push("Sessions and agents are read-only, and have no history.");

    const hostTools = [...(services.has("fs") ? ["read_file", "write_file"] : []), ...(services.has("shell") ? ["run_command"] : [])];
    const needs = {
      tools: offer.tools.length > 0 || services.has("tools"),
      prompts: offer.sections.length > 0 || services.has("systemPrompt"),
      // Any tool may look at `exec.agent`.
      hostContext: offer.tools.length > 0 || services.has("tools"),
      readFiles: services.has("fs"),
      hostTools: hostTools.length > 0 && hostTools,
      sampling: services.has("llm"),
      elicitation: services.has("userQuestions"),
      network: hasProviders,
    };
    const capabilities = Object.fromEntries(Object.entries(needs).flatMap(([name, need]) => (need ? [[name, need]] : [])));
    return { plugins, ...offer, capabilities, warnings };
  } finally {
    await ctx.fiber.dispose();
  }
}

/** @param {Plugin} plugin @returns {Survey["plugins"][number]["shape"]} */
function shapeOf(plugin) {
  if (typeof plugin !== "function") return "object";
  return /^class\b/.test(Function.prototype.toString.call(plugin)) ? "class" : "function";
}

/** The service has no public list of them. @param {Context} ctx */
function providersOf({ web }) {
  return { search: [...web["searchProviders"].keys()], fetch: [...web["fetchProviders"].keys()] };
}
