// `clat-dsh inspect`. Plugins are started from a bundle, so what is seen is what a package would do.

import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { bundle } from "./bundle.js";
import { parseJson } from "./json.js";
import { inScratch } from "./scratch.js";

/** @import { Survey } from "../survey.js" */
/** @import { Sources } from "./port.js" */

const START_SECONDS = 30;
const WEB_TOOLS = "@deepseek-ai/dsh-tool-web";

const Configs = z.record(z.string(), z.unknown());

/** @param {string[]} modules @param {string} [configJson] */
export async function inspect(modules, configJson = "{}") {
  const plugins = sourcesOf(modules, configJson);
  const found = await surveyBundled(plugins);
  const [search, fetch] = [found.providers.search.length > 0, found.providers.fetch.length > 0];
  if (found.tools.length > 0 || !(search || fetch)) return { plugins, found };
  // A provider alone gives the model nothing to call.
  plugins[nameOf(WEB_TOOLS)] = { module: WEB_TOOLS, config: { search, fetch } };
  return { plugins, found: await surveyBundled(plugins) };
}

/** @param {Sources} plugins @returns {Promise<Survey>} */
export function surveyBundled(plugins) {
  return inScratch(async (folder) => {
    const [entry, answer] = [join(folder, "survey.mjs"), join(folder, "survey.json")];
    const { program, warnings } = await bundle(plugins, "runSurvey", answer);
    await writeFile(entry, program);
    const { error } = spawnSync(process.execPath, [entry], { stdio: ["ignore", 2, 2], timeout: START_SECONDS * 1000, killSignal: "SIGKILL" });
    if (!existsSync(answer)) {
      throw new Error(error ? `The plugins did not start within ${START_SECONDS} seconds.` : "The plugins ended before they had started. Their output is above.");
    }
    const found = JSON.parse(await readFile(answer, "utf8"));
    if ("problem" in found) throw new Error(found.problem);
    return { ...found, warnings: [...found.warnings, ...warnings] };
  });
}

/** @param {Survey} found */
export function render({ plugins, tools, sections, providers, capabilities, warnings }) {
  const rows = {
    Tools: tools,
    "Prompt sections": sections,
    "Search providers": providers.search,
    "Fetch providers": providers.fetch,
    Capabilities: Object.entries(capabilities).map(([name, value]) => (value === true ? name : `${name} (${value.join(", ")})`)),
  };
  return [
    ...plugins.map(({ name, shape, services }) => `${name}: ${shape} plugin, using ${services.join(", ") || "no service"}`),
    ...Object.entries(rows).flatMap(([title, items]) => (items.length > 0 ? [`${title}: ${items.join(", ")}`] : [])),
    ...warnings.map((warning) => `! ${warning}`),
  ].join("\n");
}

/** @param {string[]} modules @param {string} configJson @returns {Sources} */
function sourcesOf(modules, configJson) {
  const [names, configs] = [modules.map(nameOf), parseJson("--config", configJson, Configs)];
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice) throw new Error(`Two plugins would be called ${twice}. Name each once, or rename a file.`);
  for (const [name, config] of Object.entries(configs)) {
    if (!names.includes(name) || !Configs.safeParse(config).success) {
      throw new Error(`--config has "${name}", but takes an object for each plugin, as in '{"${names[0]}": {…}}'.`);
    }
  }
  return Object.fromEntries(names.map((name, index) => [name, { module: modules[index], config: Configs.parse(configs[name] ?? {}) }]));
}

/** @param {string} module @returns {string} */
function nameOf(module) {
  const path = module.startsWith(".") ? resolve(module) : module;
  const name = basename(path).replace(/\.[cm]?[jt]s$/, "");
  return ["index", "lib", "src", "dist"].includes(name) && dirname(path) !== "." ? nameOf(dirname(path)) : name;
}
