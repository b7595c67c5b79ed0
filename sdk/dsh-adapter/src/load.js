// Starts plugins on Cordis, beside the services that CLAT can stand behind.

import { Context, Logger } from "@deepseek-ai/cordis";
import { SystemPrompt, renderContextSections, renderPrompt } from "@deepseek-ai/dsh-system-prompt";
import { ToolRuntime } from "@deepseek-ai/dsh-tools";
import { WebRuntime } from "@deepseek-ai/dsh-web";
import { messageOf } from "./errors.js";
import { Files } from "./services/files.js";
import { mirrors } from "./services/mirrors.js";
import { Model } from "./services/model.js";
import { Questions } from "./services/questions.js";
import { Shell } from "./services/shell.js";

/** @import { Fiber, Plugin } from "@deepseek-ai/cordis" */
/** @import { Host } from "./host.js" */

/**
 * @typedef {object} Entry
 * @property {Plugin | { default: Plugin }} plugin A function, a class, an object with `apply`, or a module that is or exports one.
 * @property {Record<string, unknown>} [config]
 */

const SERVICES = ["tools", "systemPrompt", "web", "fs", "shell", "llm", "userQuestions", "sessions", "agents"];
const UP_TO_WARNINGS = 2;

/**
 * Resolves once every plugin runs. `parts` has all of the fibers of each, its own first.
 * @param {Record<string, Entry>} entries @param {Host} host
 */
export async function load(entries, host) {
  const ctx = new Context();
  let isLoading = true;
  ctx.logger.exporter({
    levels: { default: UP_TO_WARNINGS },
    export(message) {
      // A failure to start is thrown below, with its plugin's name.
      if (!isLoading || !(message.args[0] instanceof Error)) console.error(`${message.name}: ${Logger.format(this, message)}`);
    },
  });
  await ctx.plugin(SystemPrompt, { includeHarnessIdentity: false });
  await ctx.plugin(ToolRuntime, {});
  await ctx.plugin(WebRuntime, {});
  for (const service of [Files, Shell, Model, Questions, mirrors]) await ctx.plugin(service, host);

  try {
    const started = Object.entries(entries).map(([name, entry]) => ({ name, uid: ctx.plugin(pluginOf(name, entry), entry.config ?? {}).uid }));
    const fibers = await settled(ctx);
    const parts = new Map(started.map(({ name, uid }) => [name, fibers.filter((fiber) => isWithin(fiber, uid))]));
    await check(parts);
    isLoading = false;
    return { ctx, parts };
  } catch (error) {
    await ctx.fiber.dispose();
    throw error;
  }
}

/** @param {string} name @param {Entry} entry @returns {Plugin} */
export function pluginOf(name, { plugin }) {
  const found = Object(plugin).default ?? plugin;
  if (typeof found?.apply === "function") return found;
  throw new Error(`${name} is not a Cordis plugin. It has to export apply(ctx, config), or by default a function, a class or an object with apply.`);
}

/** @param {Fiber} fiber */
export function missingServices(fiber) {
  return Object.keys(fiber.inject).filter((service) => fiber.ctx.get(service) === undefined);
}

/** The plugins' text for the model. @param {Context} ctx */
export async function instructions(ctx) {
  const assembly = await ctx.systemPrompt.assemble();
  const texts = [renderPrompt(assembly), ...renderContextSections(assembly).map(({ text }) => text)];
  const names = [...assembly.sections, ...assembly.contexts].filter(({ text }) => text).map(({ name }) => name);
  return { names, text: texts.filter(Boolean).join("\n\n") };
}

/** One plugin's start may start others. @param {Context} ctx */
async function settled(ctx) {
  for (;;) {
    const fibers = [...ctx.registry.values()].flatMap((runtime) => [...runtime.fibers]);
    const busy = fibers.flatMap((fiber) => fiber.inertia ?? []);
    if (busy.length === 0) return fibers.sort((a, b) => Number(a.uid) - Number(b.uid));
    await Promise.all(busy);
  }
}

/** @param {Fiber} fiber @param {number | null} uid @returns {boolean} */
function isWithin(fiber, uid) {
  return fiber.uid === uid || (fiber.runtime !== null && isWithin(fiber.parent.fiber, uid));
}

/**
 * Cordis would let a plugin wait for a service for ever. An inner part may, since that is how one is made optional.
 * @param {Map<string, Fiber[]>} parts
 */
async function check(parts) {
  const problems = [];
  for (const [name, fibers] of parts) {
    for (const fiber of fibers) await fiber.await().catch((error) => problems.push(`${name} failed to start: ${messageOf(error)}`));
    const missing = fibers.slice(0, 1).flatMap((own) => missingServices(own));
    if (missing.length > 0) {
      const wanted = `the service${missing.length > 1 ? "s" : ""} ${missing.join(", ")}`;
      problems.push(`${name} needs ${wanted}. CLAT provides ${SERVICES.join(", ")}; for any other, add the plugin that provides it.`);
    }
  }
  if (problems.length > 0) throw new Error(problems.join("\n"));
}
