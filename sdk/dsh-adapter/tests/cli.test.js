// What `clat-dsh` writes, and what it says of mistakes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Porter, fixture } from "./kit.js";

test("wrong words get the cause and the remedy", async (t) => {
  const porter = await Porter.start(t);
  porter.write("empty.js", "export const name = 'empty';");
  porter.write("Odd Name.js", "export function apply() {}");
  porter.write("quits.js", "process.exit(0);");
  const counter = fixture("counter");
  for (const [words, message] of [
    [[], /Name a command.*clat-dsh inspect/s],
    [["inspect"], /Name the plugin to inspect/],
    [["package", "--id", "x"], /package does not take --id/],
    [["test"], /no clat-dsh\.json here\. Make one with/],
    [["inspect", "not-installed"], /Could not resolve "not-installed"\. Install it here/],
    [["inspect", "./empty.js"], /empty is not a Cordis plugin/],
    [["inspect", "./quits.js"], /ended before they had started/],
    [["inspect", fixture("count")], /count needs the service counter\./],
    [["inspect", counter, counter], /Two plugins would be called counter/],
    [["inspect", counter, "--config", "{"], /--config is not JSON/],
    [["inspect", counter, "--config", '{"step": 1}'], /--config has "step", but takes an object for each plugin/],
    [["port", "./Odd Name.js"], /give another with --id/],
  ]) {
    assert.match(porter.fails(...words), message);
  }
});

test("a port is never overwritten, and its mistakes are placed", async (t) => {
  const porter = await Porter.start(t);
  const words = ["port", fixture("count"), fixture("counter")];
  porter.succeeds(...words);
  assert.deepEqual(JSON.parse(porter.read("clat-dsh.json")).effects, { "count-up": "destructive" });
  assert.match(porter.fails(...words), /exists already/);
  assert.match(porter.fails("package", "--out", "."), /holds other files/);
  porter.edit((port) => (port.manifest.capabilities.telepathy = true));
  assert.match(porter.fails("test"), /CLAT refused the package.*telepathy/s);
  porter.edit((port) => Object.assign(port, { effects: { count: "harmless" }, tests: [{ tool: "count", files: { "../a": "" }, expect: "1" }] }));
  assert.match(porter.fails("package"), /effects\.count.*inside its project/s);
});

test("a package is the same each time, and holds the licences of its code", async (t) => {
  const porter = await Porter.start(t);
  porter.write("typed.ts", "export function apply(_ctx: unknown): void { console.log(import.meta.dirname); }");
  assert.match(porter.succeeds("port", "./typed.ts"), /typed\.ts may look for files beside itself/);
  const manifests = [1, 2].map(() => porter.succeeds("package") && JSON.parse(porter.read("package/clat-plugin.json")));
  assert.deepEqual(manifests[0], manifests[1]);
  assert.deepEqual(manifests[0].compatibility, { kind: "dsh", revision: "0.1.0-rc.8" });
  assert.match(porter.read("package/THIRD-PARTY-LICENSES.txt"), /=== @deepseek-ai\/cordis 4\.0\.1 \(MIT\) ===\n\nMIT License/);
});
