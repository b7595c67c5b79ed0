// `clat-dsh.json`: all that a porter decides. The plugins themselves stay as they are.

import { readFile, writeFile } from "node:fs/promises";
import { z } from "zod";
import { ANNOTATIONS, UNHINTED } from "../effects.js";
import { codeOf } from "../errors.js";
import { parseJson, printJson } from "./json.js";

/** @import { Effect } from "../effects.js" */
/** @import { Survey } from "../survey.js" */

export const PORT_FILE = "clat-dsh.json";
const ID = /^[a-z0-9][a-z0-9._-]{0,127}$/;
const ID_RULE = "An id has up to 128 lower-case letters, digits, dots, dashes and underscores, and starts with a letter or a digit.";

const Values = z.record(z.string(), z.unknown());
const Files = z.record(
  z.string().refine((path) => !path.startsWith("/") && !path.split("/").includes("..")),
  z.string(),
  { error: (issue) => (issue.code === "invalid_key" ? "A test's file has a path inside its project" : undefined) },
);
const Port = z.strictObject({
  // CLAT checks the rest, and has more keys than a port starts with.
  manifest: z.looseObject({ id: z.string().regex(ID, ID_RULE), name: z.string(), version: z.string() }),
  plugins: z.record(z.string(), z.strictObject({ module: z.string(), config: Values.default({}) })),
  effects: z.record(z.string(), z.enum(/** @type {Effect[]} */ (Object.keys(ANNOTATIONS)))).default({}),
  tests: z
    .array(z.strictObject({ tool: z.string(), arguments: Values.default({}), files: Files.default({}), expect: z.string().min(1), fails: z.boolean().default(false) }))
    .default([]),
});

/** @typedef {z.infer<typeof Port>} Port */
/** @typedef {Port["plugins"]} Sources */

/** @param {Sources} plugins @param {Survey} found @param {string} [id] */
export async function createPort(plugins, { tools, capabilities }, id) {
  const names = Object.keys(plugins);
  id ??= names[0].toLowerCase().replace(/^dsh-(tool-)?/, "");
  if (!ID.test(id)) throw new Error(`"${id}" cannot be the package's id, so give another with --id. ${ID_RULE}`);
  /** @type {Port} */
  const port = {
    manifest: { id, name: id, version: "0.1.0", description: `From DeepSeek Harness: ${names.join(", ")}`, capabilities },
    plugins,
    effects: Object.fromEntries(tools.map((tool) => [tool, UNHINTED])),
    tests: [],
  };
  await writeFile(PORT_FILE, printJson(port), { flag: "wx" }).catch((error) => {
    throw codeOf(error) === "EEXIST" ? new Error(`${PORT_FILE} exists already. Edit it, or delete it to start again.`) : error;
  });
}

export async function readPort() {
  const text = await readFile(PORT_FILE, "utf8").catch((error) => {
    throw codeOf(error) === "ENOENT" ? new Error(`There is no ${PORT_FILE} here. Make one with \`clat-dsh port PLUGIN\`.`) : error;
  });
  return parseJson(PORT_FILE, text, Port);
}
