#!/usr/bin/env node
// The program `clat-dsh`.

import { parseArgs } from "node:util";
import { messageOf } from "../errors.js";
import { inspect, render } from "./inspect.js";
import { writePackage } from "./package.js";
import { PORT_FILE, createPort, readPort } from "./port.js";
import { test } from "./test.js";

const HELP = `Makes a CLAT package of DeepSeek Harness plugins.

  clat-dsh inspect PLUGIN... [--config JSON] [--json]   Start them, and say what they offer and need
  clat-dsh port PLUGIN... [--config JSON] [--id ID]     Write ${PORT_FILE}, for you to edit
  clat-dsh test                                         Run its tests in CLAT, which is $CLAT or else clat
  clat-dsh package [--out FOLDER]                       Build a folder for \`clat plugin install\`

A PLUGIN is an installed npm package, or a path such as ./plugin.js.
--config goes by plugin, as in '{"dsh-tool-web": {"fetch": false}}'.
Each starts the plugins with your rights, outside any sandbox.`;

const OPTIONS = /** @type {const} */ ({
  config: { type: "string" },
  id: { type: "string" },
  json: { type: "boolean" },
  out: { type: "string" },
  help: { type: "boolean", short: "h" },
});

/** @typedef {{ config?: string, id?: string, json?: boolean, out?: string }} Flags */

/** @type {Record<string, { flags: string[], takesPlugins?: true, run: (flags: Flags, modules: string[]) => Promise<unknown> }>} */
const COMMANDS = {
  inspect: {
    flags: ["config", "json"],
    takesPlugins: true,
    async run({ config, json }, modules) {
      const { found } = await inspect(modules, config);
      console.log(json ? JSON.stringify(found, null, 2) : render(found));
    },
  },
  port: {
    flags: ["config", "id"],
    takesPlugins: true,
    async run({ config, id }, modules) {
      const { plugins, found } = await inspect(modules, config);
      await createPort(plugins, found, id);
      console.log(`${render(found)}\n\nWrote ${PORT_FILE}. Give each tool its effect and a test there, then run \`clat-dsh test\`.`);
    },
  },
  test: { flags: [], run: async () => test(await readPort()) },
  package: {
    flags: ["out"],
    async run({ out = "package" }) {
      await writePackage(await readPort(), out);
      console.log(`Built it. Install it with \`clat plugin install ${/^[./]/.test(out) ? out : `./${out}`}\`.`);
    },
  },
};

function parse() {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const [name = "", ...modules] = positionals;
  if (values.help) return async () => console.log(HELP);
  if (!Object.hasOwn(COMMANDS, name)) throw new Error(name ? `There is no command ${name}.` : "Name a command.");
  const { flags, takesPlugins, run } = COMMANDS[name];
  const stray = Object.keys(values).find((flag) => !flags.includes(flag));
  if (stray) throw new Error(`${name} does not take --${stray}.`);
  if (takesPlugins && modules.length === 0) throw new Error(`Name the plugin to ${name}.`);
  if (!takesPlugins && modules.length > 0) throw new Error(`${name} takes its plugins from ${PORT_FILE} in the current folder.`);
  return () => run(values, modules);
}

let command;
try {
  command = parse();
  await command();
} catch (error) {
  console.error(`clat-dsh: ${messageOf(error)}${command ? "" : `\n\n${HELP}`}`);
  process.exitCode = command ? 1 : 2;
}
