// What a bundle does when it is run. Each exits by itself, as a plugin may leave a timer behind.

import { Console } from "node:console";
import { writeFileSync } from "node:fs";
import { messageOf } from "../errors.js";
import { serve } from "../serve.js";
import { survey } from "../survey.js";

/** @import { Options } from "../serve.js" */

// This module runs before the plugins' own, which may print as they load.
globalThis.console = new Console(process.stderr);

/** @param {Options["plugins"]} plugins @param {Omit<Options, "plugins">} options */
export async function runServer(plugins, options) {
  try {
    await serve({ ...options, plugins });
    process.exit(0);
  } catch (error) {
    console.error(messageOf(error));
    process.exit(1);
  }
}

/** @param {Options["plugins"]} plugins @param {string} file */
export async function runSurvey(plugins, file) {
  const outcome = await survey(plugins).catch((error) => ({ problem: messageOf(error) }));
  writeFileSync(file, JSON.stringify(outcome));
  process.exit(0);
}
