// `clat-dsh test`: installs the package in a storage root of its own, and has the real CLAT call it.

import { spawnSync } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { writePackage } from "./package.js";
import { PORT_FILE } from "./port.js";
import { inScratch } from "./scratch.js";

/** @import { Port } from "./port.js" */

/** @param {Port} port */
export function test(port) {
  const { id } = port.manifest;
  return inScratch(async (root) => {
    const [built, home] = [join(root, "package"), join(root, "storage")];
    await writePackage(port, built);
    const installed = clat(home, await project(root, "start", {}), ["plugin", "install", built, "--accept-capabilities"]);
    if (!installed.isOk) throw new Error(`CLAT refused the package:\n${installed.said}`);

    const listed = clat(home, join(root, "start"), ["mcp", "list", "--json"]);
    const server = listed.isOk ? JSON.parse(listed.stdout).find((/** @type {{ name: string }} */ each) => each.name === id) : undefined;
    if (server?.state !== "ready") throw new Error(`It does not start in CLAT: ${server?.problem ?? listed.said}`);
    if (server.left_out.length > 0) throw new Error(`CLAT leaves out ${server.left_out.join("; ")}.`);
    console.log(`ok      it starts in CLAT's sandbox, with ${server.tools.join(", ") || "no tool"}`);

    let failures = 0;
    for (const [index, { tool, files, expect, fails, ...rest }] of port.tests.entries()) {
      const folder = await project(root, `test-${index + 1}`, files);
      const given = JSON.stringify(rest.arguments, (_, value) => (typeof value === "string" ? value.split("${project}").join(folder) : value));
      const { isOk, stdout, said } = clat(home, folder, ["mcp", "call", id, tool, given, "--yes"]);
      const hasPassed = isOk !== fails && (fails ? said : stdout).includes(expect);
      console.log(`${hasPassed ? "ok    " : "FAILED"}  ${index + 1}: ${tool}`);
      if (hasPassed) continue;
      console.log(`It should ${fails ? "fail" : "succeed"} with ${JSON.stringify(expect)}, and ${isOk ? "succeeded" : "failed"} with:\n${said}`);
      failures += 1;
    }
    if (port.tests.length === 0) console.log(`No tool was called. Add "tests" to ${PORT_FILE}.`);
    if (failures > 0) throw new Error(`${failures} of ${port.tests.length} tests failed.`);
  });
}

/** @param {string} root @param {string} name @param {Record<string, string>} files */
async function project(root, name, files) {
  const folder = join(root, name);
  await mkdir(folder);
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), text);
  }
  return folder;
}

/** @param {string} home @param {string} cwd @param {string[]} words */
function clat(home, cwd, words) {
  const named = process.env.CLAT || "clat";
  const { error, status, stdout, stderr } = spawnSync(named.includes("/") ? resolve(named) : named, words, {
    cwd,
    env: { ...process.env, CLAT_HOME: home },
    stdio: ["ignore", "pipe", "pipe"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  if (error) throw new Error(`CLAT could not be run (${error.message}). Put clat on the PATH, or its path in the variable CLAT.`);
  return { isOk: status === 0, stdout, said: (stdout + stderr).trim() };
}
