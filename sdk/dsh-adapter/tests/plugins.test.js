// The shapes of plugin, their settings, and what they add besides tools.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { survey } from "clat-dsh-adapter";
import { Porter, calls, fixture } from "./kit.js";

test("a function, a class and an object run together, with the user's settings over the port's", async (t) => {
  const words = [...["count", "counter", "manners"].map(fixture), "--config", '{"counter": {"start": 10, "step": 2}}'];
  const porter = await Porter.installing(t, words);
  const { plugins } = JSON.parse(porter.succeeds("inspect", ...words, "--json"));
  assert.deepEqual(plugins.map(({ shape }) => shape), ["function", "class", "object"]);
  const count = () => calls("mcp_count_count_up", {});
  assert.deepEqual(await porter.exec([count(), count()]), ["12", "14"]);
  assert.match(porter.instructions(), /Answer politely\.\n\nThen use count-up\.\n\nIt is raining\.\n\nCall count-up as mcp_count_count_up\./);
  assert.doesNotMatch(porter.instructions(), /DeepSeek Harness/);

  await porter.clat("plugin", "configure", "count", "--config-json", '{"counter": {"step": 5}}');
  assert.deepEqual(await porter.exec([count()]), ["15"]);
  await porter.clat("plugin", "configure", "count", "--config-json", '{"counter": {"step": "far"}}');
  assert.match(await porter.clatEndsWith(1, "mcp", "list"), /counter failed to start: invalid config:.*step/s);

  const asOldNode = 'data:text/javascript,Object.defineProperty(process.versions, "node", { value: "22.2.0" })';
  const { stderr } = spawnSync(process.execPath, ["--import", asOldNode, "package/server.mjs"], { cwd: porter.folder, encoding: "utf8" });
  assert.match(stderr, /needs Node 22\.19 or later/);
});

test("a provider with no tool gets DSH's web tools, and the network", async (t) => {
  const site = createServer((_, response) => response.end("<h1>Owls</h1>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  t.after(() => site.close().closeAllConnections());
  const porter = await Porter.installing(t, [fixture("library")]);
  const [page] = await porter.exec([calls("mcp_library_web_fetch", { url: `http://127.0.0.1:${site.address().port}/` })]);
  assert.match(page, /# Owls/);
});

test("a service that is missing is named", async () => {
  const plugin = { inject: ["tools", "jobs", "subagents"], apply() {} };
  await assert.rejects(survey({ needy: { plugin } }), /^Error: needy needs the services jobs, subagents\. CLAT provides tools, /);
});

test("what stays off or silent is a warning", async () => {
  const { warnings } = await survey({ manners: { plugin: await import(fixture("manners")) } });
  assert.deepEqual(warnings, [
    "A part of manners stays off, as nothing provides the service commands.",
    "manners listens for agent/pre-step, which never happens in CLAT.",
  ]);
});

test("an inner part that fails stops the start, and the rest is cleaned up", async () => {
  let isClean = false;
  const plugin = (ctx) => {
    ctx.effect(() => () => (isClean = true));
    ctx.inject(["fs"], (inner) => inner.fs.resolve("a.txt"));
  };
  await assert.rejects(survey({ hasty: { plugin } }), /hasty failed to start: CLAT serves .* only during a tool call/);
  assert.ok(isClean);
});

test("a prompt that cannot be worded stops the start", async () => {
  const plugin = { inject: ["systemPrompt"], apply: (ctx) => ctx.systemPrompt.section({ name: "s", order: 0, text: "{{nothing}}" }) };
  await assert.rejects(survey({ vague: { plugin } }), /unknown prompt variable "\{\{nothing\}\}"/);
});

test("the library serves with no package, and unloads its plugins at the end", async (t) => {
  const porter = await Porter.start(t);
  await porter.clat("mcp", "add", "own", "--env", `NOTE=${porter.scenario.path("note")}`, "--", process.execPath, fixture("server"));
  assert.match((await porter.exec([calls("mcp_own_where", {})], ["--mode", "workspace-write"]))[0], /\/project"$/);
  assert.equal(porter.scenario.read("note"), "unloaded");
});
