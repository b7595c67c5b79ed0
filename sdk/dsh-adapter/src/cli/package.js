// `clat-dsh package`: a folder with a manifest, one executable, and the licences of what is in it.

import { createHash } from "node:crypto";
import { chmod, mkdir, readFile, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { DSH_VERSION, bundle } from "./bundle.js";
import { surveyBundled } from "./inspect.js";
import { printJson } from "./json.js";
import { PORT_FILE } from "./port.js";

/** @import { Port } from "./port.js" */

const [MANIFEST, ENTRY, LICENCES] = ["clat-plugin.json", "server.mjs", "THIRD-PARTY-LICENSES.txt"];

/** @param {Port} port @param {string} folder */
export async function writePackage({ manifest, plugins, effects }, folder) {
  const { tools, warnings } = await surveyBundled(plugins);
  warnings.forEach((warning) => console.error(`! ${warning}`));
  // It may be a tool that only other settings bring, so this is no error.
  for (const tool of Object.keys(effects).filter((name) => !tools.includes(name))) {
    console.error(`! ${PORT_FILE} has an effect for ${tool}, but the tools are: ${tools.join(", ") || "none"}.`);
  }
  const { program, inputs } = await bundle(plugins, "runServer", { name: manifest.id, version: manifest.version, effects });
  const settings = Object.keys(plugins).map((name) => [name, { type: "object" }]);

  await mkdir(folder, { recursive: true });
  const present = await readdir(folder);
  // Whatever is in the folder would be installed and published with the package.
  if (present.length > 0 && ![MANIFEST, ENTRY].every((name) => present.includes(name))) {
    throw new Error(`${folder} holds other files. Name a new folder with --out.`);
  }
  await writeFile(join(folder, ENTRY), program);
  await chmod(join(folder, ENTRY), 0o755);
  await writeFile(join(folder, LICENCES), await licencesOf(inputs));
  const whole = {
    manifestVersion: 1,
    configSchema: { type: "object", properties: Object.fromEntries(settings), additionalProperties: false },
    ...manifest,
    runtime: { kind: "mcp-stdio", entry: ENTRY, sha256: createHash("sha256").update(program).digest("hex") },
    compatibility: { kind: "dsh", revision: DSH_VERSION, ...Object(manifest.compatibility) },
  };
  await writeFile(join(folder, MANIFEST), printJson(whole));
}

/** @param {string[]} inputs The files in a bundle. */
async function licencesOf(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^(?:.*\/)?node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const notices = [...folders].map(async (folder) => {
    const { name, version, license = "no licence named" } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
    const entries = await readdir(folder, { withFileTypes: true });
    const files = entries.filter((entry) => entry.isFile() && /^(licen[cs]e|notice|copying)/i.test(entry.name));
    const texts = await Promise.all(files.map((file) => readFile(join(folder, file.name), "utf8")));
    return [`=== ${name} ${version} (${license}) ===`, ...texts].join("\n\n");
  });
  return (await Promise.all(notices)).sort().join("\n\n");
}
