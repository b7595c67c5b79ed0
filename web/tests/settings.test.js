// Settings and panels do and show what they say, and explain a mistake in the user's words.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { hasFocus, idle, launch, look, say, shown, start, visit } from "./browser.js";
import { Scenario, calls, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const profileRow = (page, name) => page.getByRole("listitem").filter({ has: page.getByText(name, { exact: true }) });

/** A server whose model is the saved profile `main`, beside the profile `spare`. */
async function withProfiles(t) {
  const scenario = await Scenario.start(t);
  const server = await scenario.serve([], { CLAT_BASE_URL: undefined, CLAT_MODEL: undefined });
  for (const name of ["main", "spare"]) {
    await server.call("model.profile.save", { name, profile: { base_url: scenario.modelUrl, model: `${name}-model`, headers: { "x-team": "old-team" } }, key: `${name}-key` });
  }
  await server.call("model.profile.activate", { name: "main" });
  const visited = await visit(t, browser, server);
  await press(visited.page, "Settings");
  return { scenario, server, ...visited };
}

async function ask(page, scenario) {
  const count = scenario.requests.length;
  await page.keyboard.press("Escape");
  await say(page, "Hello");
  await until(() => scenario.requests.length > count);
  await page.locator("#transcript").getByText("Done.").nth(count).waitFor();
  await idle(page);
  return scenario.requests.at(-1);
}

test("a profile is named and priced without being put to use, and Use keeps the focus", async (t) => {
  const { scenario, page, leave } = await withProfiles(t);
  await press(profileRow(page, "spare"), "Edit");
  const editor = page.getByRole("dialog", { name: "Edit spare" });
  await editor.getByLabel("Name").fill("cheap");
  await editor.getByLabel("Input", { exact: true }).fill("2");
  await press(editor, "Save");
  await editor.getByText("Give the price of both input and output").waitFor();
  await editor.getByLabel("Output").fill("8");
  await look(page, "profile");
  await press(editor, "Save");
  await profileRow(page, "cheap").getByText("$2 in, $8 out").waitFor();
  await profileRow(page, "main").getByText("In use").waitFor();
  assert.equal((await ask(page, scenario)).model, "main-model");

  await press(page, "Settings");
  await profileRow(page, "cheap").getByRole("button", { name: "Use" }).press("Enter");
  await profileRow(page, "cheap").getByText("In use").waitFor();
  await hasFocus(profileRow(page, "cheap").getByRole("button", { name: "Edit" }));
  assert.equal((await ask(page, scenario)).model, "spare-model");
  assert.equal(scenario.headers.authorization, "Bearer spare-key");
  await page.locator("#spending").getByText(/\$0\.\d+/).waitFor();
  await leave();
});

test("a key stays while the server does, and the editor says that it does not follow to another", async (t) => {
  const { scenario, page, leave } = await withProfiles(t);
  const other = await Scenario.start(t);
  const editor = page.getByRole("dialog", { name: "Edit main" });
  await press(profileRow(page, "main"), "Edit");
  await editor.getByLabel("Address").fill(scenario.modelUrl.replace("v1", "v2"));
  await editor.getByText("Leave it empty to keep the saved key.").waitFor();
  await press(editor, "Save");
  await page.getByText("/v2").waitFor();
  await ask(page, scenario);
  assert.equal(scenario.headers.authorization, "Bearer main-key");

  await press(page, "Settings");
  await press(profileRow(page, "main"), "Edit");
  await editor.getByLabel("Address").fill(other.modelUrl);
  await editor.getByText("the present key is not sent to it. If you leave it empty, none is sent. The extra headers are dropped.").waitFor();
  await look(page, "new-address");
  await press(editor, "Save");
  await page.getByText(other.modelUrl).waitFor();
  await ask(page, other);
  assert.doesNotMatch(JSON.stringify(other.headers), /main-key|old-team/);
  await leave();
});

test("a vendor's profile is not moved to another server without a key for it, since the vendor's variable would go there", async (t) => {
  const scenario = await Scenario.start(t);
  const server = await scenario.serve([], { OPENAI_API_KEY: "vendor-key" });
  const elsewhere = await Scenario.start(t);
  await server.call("model.profile.save", { name: "work", profile: { preset: "openai", protocol: "chat", base_url: scenario.modelUrl, model: "m" } });
  const { page, leave } = await visit(t, browser, server);
  await press(page, "Settings");
  await press(profileRow(page, "work"), "Edit");
  const editor = page.getByRole("dialog", { name: "Edit work" });
  await editor.getByText("Leave it empty to keep taking it from OPENAI_API_KEY.").waitFor();
  await editor.getByLabel("Address").fill(elsewhere.modelUrl);
  await press(editor, "Save");
  await editor.getByText(`Type the key for ${new URL(elsewhere.modelUrl).origin}.`).waitFor();
  assert.equal((await server.call("model.profile.get", { name: "work" })).base_url, scenario.modelUrl);

  await editor.getByLabel("API key").fill("own-key");
  await press(editor, "Save");
  await page.getByText(elsewhere.modelUrl).waitFor();
  await press(profileRow(page, "work"), "Use");
  await profileRow(page, "work").getByText("In use").waitFor();
  await ask(page, elsewhere);
  assert.equal(elsewhere.headers.authorization, "Bearer own-key");
  await leave();
});

test("an override leaves the profile in use, and a wrong number is explained", async (t) => {
  const { scenario, server, page, leave } = await withProfiles(t);
  const limit = page.getByLabel("Longest reply, in tokens");
  for (const wrong of ["1.5", "-3", "many"]) {
    await limit.fill(wrong);
    await limit.press("Enter");
    await page.getByText("The longest reply must be a whole number of tokens, such as 8000.").waitFor();
    assert.equal((await server.call("model.settings.get")).overrides.output_limit.state, "inherit");
  }
  await look(page, "wrong-number");
  await limit.fill("1,500");
  await limit.press("Enter");
  await page.getByText("must be a whole number").waitFor({ state: "hidden" });
  assert.match(JSON.stringify(await ask(page, scenario)), /"max_(completion_)?tokens":1500/);
  await press(page, "Settings");
  await profileRow(page, "main").getByText("In use").waitFor();
  await leave();
});

test("“Add a model” starts one wizard however often it is pressed, and the keyboard alone gets through it", async (t) => {
  const { scenario, server, page, leave } = await start(t, browser);
  const reload = () => page.reload().then(() => page.locator(".question").waitFor());
  for (const step of [() => {}, () => {}, reload]) {
    await step();
    await press(page, "Settings");
    await page.getByRole("button", { name: "Add a model" }).press("Enter");
    await hasFocus(page.getByRole("radio", { checked: true }));
  }
  assert.equal(await page.locator("#questions .question").count(), 1);
  await page.getByRole("button", { name: "Skip" }).press("Enter");
  await page.locator(".question").waitFor({ state: "detached" });

  await say(page, "/model add");
  await hasFocus(page.getByRole("radio", { checked: true }));
  while (!(await page.getByRole("radio", { name: /Another server/ }).isChecked())) await page.keyboard.press("ArrowUp");
  await page.keyboard.press("Enter");
  await hasFocus(page.getByLabel(/^Address/));
  await page.keyboard.type(`${scenario.modelUrl}\n`);
  await hasFocus(page.getByRole("radio", { name: /chat completions/ }));
  await page.keyboard.press("Enter");
  await hasFocus(page.getByLabel("Your own answer"));
  scenario.rule = (request) => calls(request.tools[0].function.name, {});
  await page.keyboard.type("tiny\n");
  await until(async () => (await server.call("model.settings.get")).model.model === "tiny");
  await hasFocus(page.locator("#message"));
  await leave();
});

test("a standing rule is listed and removed", async (t) => {
  const deploy = () => calls("run_command", { command: "echo deploy", network: true });
  const { page, leave } = await start(t, browser, deploy(), "Deployed.", deploy());
  await say(page, "Deploy");
  await press(page, "Always allow");
  await shown(page, "Deployed.");
  await press(page, "Settings");
  const rules = page.getByRole("region", { name: "Standing rules" });
  await rules.getByText("echo").waitFor();
  await look(page, "rules");
  await rules.getByRole("button", { name: "Remove" }).press("Enter");
  await hasFocus(rules.getByRole("heading"));
  await page.keyboard.press("Escape");
  await say(page, "Again");
  await page.getByRole("button", { name: "Always allow" }).waitFor();
  await leave();
});

test("the plugins' panel shows a mistake in mcp.json, and a server that dies while it is open", async (t) => {
  const scenario = await Scenario.start(t);
  await (await scenario.serve()).stop();
  scenario.write("../storage/mcp.json", '{"mcpServers": {"notes": }');
  const server = await scenario.serve();
  const { page, leave, restart } = await visit(t, browser, server);
  const servers = page.locator("section", { hasText: "MCP servers" });
  await press(page, "Plugins");
  await servers.getByText(/mcp\.json/).waitFor();
  assert.equal(await servers.getByText("None yet").count(), 0);
  await page.keyboard.press("Escape");

  const script = `
    require("readline").createInterface(process.stdin).on("line", (line) => {
      const { id, method, params } = JSON.parse(line);
      const results = {
        initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } },
        "tools/list": { tools: [{ name: "save", inputSchema: { type: "object" } }] },
      };
      const answer = method in results ? { result: results[method] } : { error: { code: -32601, message: "No such method" } };
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
    });
    setInterval(() => require("fs").existsSync(process.argv[1]) && process.exit(1), 50);`;
  const notes = { command: process.execPath, args: ["-e", script, scenario.path("die")] };
  await restart(scenario, server, () => scenario.write("../storage/mcp.json", JSON.stringify({ mcpServers: { notes } })));
  await press(page, "Plugins");
  await servers.getByText("ready").waitFor();
  scenario.write("die", "");
  await servers.getByText("failed", { exact: true }).waitFor();
  await look(page, "dead-server");
  await leave();
});

test("a wrong pairing code is explained, and so are too many", async (t) => {
  const scenario = await Scenario.start(t);
  const child = scenario.spawn(["-qefc", "$CLAT serve --trust --port 0", "/dev/null"], { CLAT: scenario.binary, SHELL: "/bin/sh" }, "script");
  let screen = "";
  child.stdout.on("data", (bytes) => (screen += bytes));
  const [url] = await until(() => screen.match(/http:\/\/127\.0\.0\.1:\d+(?=\s)/));
  const [code] = await until(() => screen.match(/\b[0-9A-Z]{4}-[0-9A-Z]{4}\b/));
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(url);
  const answerTo = async (secret) => {
    await page.getByLabel("Code or token").fill(secret);
    await page.keyboard.press("Enter");
    return page.locator("#pairing-problem:not(:empty)").textContent();
  };
  const wrong = await answerTo("0000-0000");
  assert.doesNotMatch(wrong, /Bearer|restart/i);
  for (let guess = 1; guess < 20; guess++) await answerTo("0000-0000");
  assert.match(await answerTo(code), /restart/i);
  await look(page, "too-many-codes");
});
