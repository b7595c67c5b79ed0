// Nothing that was typed or dropped is lost.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { discardsUpload, holds, launch, say, shown, start } from "./browser.js";
import { PNG, calls, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const endless = () => ["Working", new Promise(() => {})];
const queued = (page, count) => until(async () => (await page.locator("#queued li").count()) === count);

test("steering that the model never got comes back, after a stop or a crash", async (t) => {
  const { scenario, server, page } = await start(t, browser, endless(), endless());
  await say(page, "Go");
  await shown(page, "Working");
  await say(page, "Faster");
  await say(page, "Faster");
  await queued(page, 2);
  await server.call("steer.send", { text: "From elsewhere" });
  await page.keyboard.press("Escape");
  await holds(page, "Faster\n\nFaster");
  await shown(page, "Not sent: From elsewhere");

  await say(page, "Go on");
  await until(() => scenario.requests.length === 2);
  await say(page, "Mind the tests");
  await queued(page, 1);
  server.child.kill("SIGKILL");
  await server.child.ended;
  await scenario.serve(["--continue", "--port", new URL(server.url).port]);
  await holds(page, "Mind the tests");
  await queued(page, 0);
});

test("a refused command, /help, an input method's Enter and a mixed drop", async (t) => {
  const { scenario, page, leave } = await start(t, browser);
  await say(page, "/compact keep the names");
  await shown(page, "too short");
  await holds(page, "/compact keep the names");
  await say(page, "/help");
  await shown(page, "/resume");

  await page.locator("#message").fill("你好");
  await page.locator("#message").dispatchEvent("keydown", { key: "Enter", keyCode: 229 });
  assert.equal(await page.locator("#message").inputValue(), "你好");

  await page.locator("#files").setInputFiles([
    { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("hi") },
    { name: "dot.png", mimeType: "image/png", buffer: PNG },
  ]);
  await page.getByText("notes.txt is not").waitFor();
  await page.getByAltText("dot.png").waitFor();
  assert.equal(scenario.requests.length, 0);
  await leave();
});

test("a refused command or message leaves no upload on the server", async (t) => {
  const { page, leave } = await start(t, browser);
  await page.route("**/api/message.send", (route) => route.fulfill({ json: { ok: false, error: { code: "bad-request", message: "not today" } } }));
  await page.locator("#files").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
  for (const text of ["/nonsense now", "Look"]) {
    await page.locator("#drafts img").waitFor();
    await discardsUpload(page, () => say(page, text));
    await holds(page, text);
  }
  await leave();
});

test("a path with spaces is completed, and its file is attached", async (t) => {
  const { scenario, page, leave } = await start(t, browser);
  scenario.write("my docs/the plan.md", "Feed the owls");
  await page.locator("#message").fill("Read @my\\ docs/the");
  await page.getByRole("option", { name: /the plan\.md/ }).click();
  await holds(page, "Read @my\\ docs/the\\ plan.md ");
  await page.locator("#message").press("Enter");
  await shown(page, "Done.");
  assert.match(JSON.stringify(scenario.requests[0].messages), /Feed the owls/);
  await leave();
});

test("live output follows its end, until it is scrolled up", async (t) => {
  const { scenario, page, leave } = await start(t, browser, calls("run_command", { command: "seq 100; until [ -e go ]; do sleep 0.1; done; echo more; sleep 60" }));
  await say(page, "Count");
  const output = page.locator(".terminal");
  await output.getByText("100").waitFor();
  assert.ok((await output.evaluate((box) => box.scrollTop)) > 0);
  await output.evaluate((box) => (box.scrollTop = 0));
  scenario.write("go", "");
  await output.getByText("more").waitFor();
  assert.equal(await output.evaluate((box) => box.scrollTop), 0);
  await leave();
});

test("a queued message outlasts a reload and comes back with its image, although an earlier one had its text", async (t) => {
  const { scenario, server, page } = await start(t, browser, "First.", endless());
  await say(page, "continue");
  await shown(page, "First.");
  await say(page, "Go");
  await shown(page, "Working");
  await page.locator("#files").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
  await page.locator("#drafts img").waitFor();
  await say(page, "continue");
  await queued(page, 1);
  await page.reload();
  await queued(page, 1);

  await discardsUpload(page, () => server.call("run.cancel"));
  await holds(page, "continue");
  await page.getByAltText("dot.png").waitFor();
  await page.locator("#message").press("Enter");
  await until(() => scenario.requests.length === 3);
  assert.match(JSON.stringify(scenario.requests[2].messages.at(-1)), /continue.*data:image/);
});

test("what a command has changed is shown once, and again after a reload", async (t) => {
  const { page, leave } = await start(t, browser, calls("write_file", { path: "a.txt", content: "hi" }));
  await say(page, "Write it");
  await shown(page, "Done.");
  await say(page, "/undo");
  for (const step of [() => {}, () => page.reload()]) {
    await step();
    await shown(page, "/undo");
    assert.equal(await page.locator("#transcript").getByText("/undo").count(), 1);
  }
  await leave();
});
