// Joins plugins, the adapter and all that they import into one program.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import adapter from "../../package.json" with { type: "json" };

/** @import { BuildFailure, Plugin } from "esbuild" */
/** @import { Sources } from "./port.js" */

const SOURCE = join(import.meta.dirname, "..");
const SHARED = Object.keys(adapter.dependencies).filter((name) => name.startsWith("@deepseek-ai/"));
export const DSH_VERSION = adapter.dependencies["@deepseek-ai/dsh-tools"];

/** An old Node would fail later and less clearly. CommonJS libraries need a `require` for Node's own modules. */
const BANNER = `#!/usr/bin/env node
if (process.versions.node.localeCompare("22.19", "en", { numeric: true }) < 0) {
  console.error("This plugin needs Node 22.19 or later on the PATH, and found " + process.version + ".");
  process.exit(1);
}
const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);`;

/** Cordis tells services and errors apart by identity, so there must be one copy of each. @type {Plugin} */
const oneCopy = {
  name: "one-copy",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${SHARED.join("|")})(/|$)`) }, ({ path, kind, pluginData }) =>
      pluginData === oneCopy ? undefined : bundler.resolve(path, { kind, resolveDir: SOURCE, pluginData: oneCopy }),
    );
  },
};

/**
 * DSH's packages read their own package.json in a way that the bundler cannot follow.
 * @param {string[]} warnings @returns {Plugin}
 */
const ownFiles = (warnings) => ({
  name: "own-files",
  setup(bundler) {
    bundler.onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
      const contents = (await readFile(path, "utf8")).replace(/\bcreateRequire\(import\.meta\.url\)(?=\(["'])/g, "require");
      if (/\bimport\.meta\.(url|dirname|filename)\b|\b__dirname\b/.test(contents)) {
        warnings.push(`${path} may look for files beside itself, which a package does not hold.`);
      }
      return { contents, loader: path.endsWith("ts") ? "ts" : "js" };
    });
  },
});

/**
 * The program calls `main` of ./programs.js with the plugins and `given`.
 * @param {Sources} plugins @param {"runServer" | "runSurvey"} main @param {unknown} given
 */
export async function bundle(plugins, main, given) {
  const entries = Object.entries(plugins);
  const contents = [
    `import { ${main} } from ${JSON.stringify(join(SOURCE, "cli/programs.js"))};`,
    ...entries.map(([, { module }], index) => `import * as plugin${index} from ${JSON.stringify(module)};`),
    `await ${main}({`,
    ...entries.map(([name, { config }], index) => `${JSON.stringify(name)}: { plugin: plugin${index}, config: ${JSON.stringify(config)} },`),
    `}, ${JSON.stringify(given)});`,
  ].join("\n");
  /** @type {string[]} */
  const warnings = [];
  const { outputFiles, metafile } = await build({
    stdin: { contents, resolveDir: process.cwd() },
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node22",
    // Cordis names a plugin after its function or class.
    keepNames: true,
    banner: { js: BANNER },
    plugins: [oneCopy, ownFiles(warnings)],
    metafile: true,
    write: false,
    logLevel: "silent",
  }).catch(explain);
  return { program: outputFiles[0].text, inputs: Object.keys(metafile.inputs), warnings: warnings.sort() };
}

/** @param {BuildFailure} failure @returns {never} */
function explain(failure) {
  const lines = (failure.errors ?? []).map(({ text, location }) => {
    const place = location && location.file !== "<stdin>" ? `${location.file}:${location.line}: ` : "";
    if (text.startsWith("Could not resolve")) return `${place}${text}. Install it here with npm; a path starts with ./ or /.`;
    return place + text + (text.includes('".node"') ? ". A package cannot hold a native addon." : "");
  });
  throw lines.length > 0 ? new Error(lines.join("\n"), { cause: failure }) : failure;
}
