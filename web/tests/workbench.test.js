import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";

import { DIGITS, ILink } from "../../tests/wechat/ilink.js";
import { DESKTOP, PHONE, idle, launch, look, newSession, say, sessionOf, shown, visit } from "./browser.js";
import { PNG, Scenario, calls, until } from "./kit.js";

const ANSWER = "Fixed **the sum**:\n\n```python\ndef add(a, b):\n    return a + b  # was a - b\n```\n\n| Test | Result |\n|---|---|\n| `add` | passes |\n\n- one\n- two\n\nCounted:\n\n0. none";
const SCREENS = { desktop: DESKTOP, phone: PHONE };
const browser = await launch();
after(() => browser.close());

/** On a phone, the sides are drawers. */
async function reach(page, control, toggle) {
  if (!(await page.locator(control).isVisible())) await page.locator(toggle).click();
  return page.locator(control);
}

for (const [screen, viewport] of Object.entries(SCREENS)) {
  test(`a day's work on a ${screen}`, async (t) => {
    const gate = Promise.withResolvers();
    const scenario = await Scenario.start(
      t,
      [{ reasoning_content: "The sign is wrong." }, calls("todo_write", { todos: [{ content: "Mend add", status: "in_progress" }, { content: "Run the tests", status: "pending" }] })],
      calls("read_file", { path: "sum.py" }),
      ["I will mend the sign.", calls("edit_file", { path: "sum.py", old_string: "a - b", new_string: "a + b" })],
      calls("run_command", { command: "echo 3 passed", paths: ["."] }),
      ANSWER,
      ["It is one ", gate.promise, "red pixel.", calls("write_file", { path: "notes.md", content: "red\n" })],
      calls("ask_user", { question: "Which shade?", options: [{ label: "Crimson", description: "Darker" }, { label: "Scarlet" }] }),
      "Noted. " + "There is much to say of red. ".repeat(40),
    );
    scenario.write("sum.py", "def add(a, b):\n    return a - b\n");
    scenario.title = "Mend the sum";
    const server = await scenario.serve();
    const { page, leave } = await visit(t, browser, server, { viewport });
    await look(page, "welcome");
    await page.getByLabel("Mode", { exact: true }).selectOption("read-only");
    await say(page, "Fix sum.py");
    const allow = (tab) => tab.getByRole("button", { name: "Allow once" });
    await allow(page).click({ trial: true });
    await look(page, "approval");
    await allow(page).click();
    await page.getByText("Allow run_command to").waitFor();
    await allow(page).click();
    await shown(page, "was a - b");
    await idle(page);
    await page.locator("#transcript ol[start='0']").waitFor();
    await look(page, "conversation");
    assert.match(scenario.read("sum.py"), /a \+ b/);

    await page.locator("#files").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
    await page.locator("#drafts img").waitFor();
    await say(page, "What is this?");
    await shown(page, "It is one");
    assert.match(JSON.stringify(scenario.requests.at(-1).messages.at(-1)), /data:image\/png/);
    await page.reload();
    await shown(page, "It is one");
    gate.resolve();
    await shown(page, "It is one red pixel.");
    assert.equal(await page.locator("#transcript").getByText("What is this?").count(), 1);

    const second = await page.context().newPage();
    await second.goto(server.url);
    await allow(second).click();
    await second.close();
    await page.getByRole("radio", { name: /Scarlet/ }).check();
    assert.equal(await allow(page).count(), 0);
    await look(page, "question");
    await page.getByRole("button", { name: "Continue" }).click();
    await shown(page, "Noted.");
    await idle(page);
    assert.match(JSON.stringify(scenario.requests.at(-1).messages.at(-1)), /Scarlet/);

    await page.getByLabel("Message", { exact: true }).fill("/co");
    await page.getByRole("option", { name: /context/ }).waitFor();
    await look(page, "completion");
    await say(page, "/context ");
    await page.locator("#transcript").getByText("/context").first().waitFor();
    await look(page, "command");

    await (await reach(page, "#changes button >> nth=0", "#toggle-panel")).waitFor();
    await look(page, "details");
    await page.locator("#compact").click();
    await shown(page, "Compacted from");
    await page.keyboard.press("Escape");

    for (const name of ["settings", "plugins"]) {
      await (await reach(page, `#open-${name}`, "#toggle-sidebar")).click();
      await page.locator("dialog h3").nth(1).waitFor();
      await look(page, name);
      await page.keyboard.press("Escape");
    }
    await (await reach(page, "#new-session", "#toggle-sidebar")).click();
    await page.locator("#welcome").waitFor();
    await page.keyboard.press("Alt+k");
    await page.keyboard.type("pixel");
    await look(page, "sessions");
    await page.locator("#sessions").getByText("Mend the sum").click();
    await shown(page, "Noted.");
    await page.getByLabel("Rename this session").click();
    await look(page, "rename");
    await page.keyboard.type("Red\n");
    await page.getByRole("heading", { name: "Red", exact: true }).waitFor();

    assert.doesNotMatch(JSON.stringify(await page.context().storageState({ indexedDB: true })), /sum|pixel/);
    assert.match(page.url(), /:\d+\/#\/session\/session-[0-9a-f-]+\/at\/\d+$/);
    await leave();
  });
}

test("markup in replies, output, file names and titles stays text", async (t) => {
  const html = "<img src=x onerror=alert(1)><script>alert(2)<\\script>".replace("\\", "/");
  const name = "<img src=x onerror=alert(3)>.txt";
  const scenario = await Scenario.start(
    t,
    calls("write_file", { path: name, content: html }),
    calls("read_file", { path: name }),
    `${html}\n\n![far](https://example.org/a.png) [run](javascript:alert(4)) <b>bold</b>\n\n\`\`\`html\n${html}\n\`\`\`\n\nThe end.`,
  );
  scenario.title = "<img src=x onerror=alert(5)>";
  const server = await scenario.serve();
  await server.call("permission.set", { mode: "workspace-write" });
  const { page, leave } = await visit(t, browser, server);
  await say(page, html);
  for (const step of [() => idle(page), () => page.reload()]) {
    await shown(page, "The end.");
    await page.locator("#sessions").getByText("alert(5)").waitFor();
    await shown(page, "<b>bold</b>");
    await shown(page, "alert(3)");
    assert.equal(await page.locator("body script, #workbench b, img:not([src='/icon.svg']), [onerror], a[href^=javascript]").count(), 0);
    await step();
  }
  await leave();
});

test("older history comes on scrolling, a run is steered and stopped, and the page can be installed", async (t) => {
  const scenario = await Scenario.start(t);
  const server = await scenario.serve();
  const stream = await server.subscribe();
  for (let turn = 0; turn < 40; turn++) await server.call("prompt.send", { text: `Message ${turn}.` }).then(() => stream.next("prompt.settled"));
  const { page, leave } = await visit(t, browser, server);
  await shown(page, "Message 39.");
  assert.equal(await page.locator("#transcript").getByText("Message 0.").count(), 0);
  await page.locator("#scroller").evaluate((scroller) => scroller.scrollTo(0, 0));
  await shown(page, "Message 0.");
  assert.equal(await page.locator("#transcript .user").count(), 40);

  scenario.replies.push(["Thinking", new Promise(() => {})]);
  await say(page, "Go on");
  await shown(page, "Thinking");
  await say(page, "Be brief");
  await page.locator("#queued").getByText("Be brief").waitFor();
  await page.keyboard.press("Escape");
  await shown(page, "Stopped.");
  await until(async () => (await page.locator("#message").inputValue()) === "Be brief");

  const { installabilityErrors } = await (await page.context().newCDPSession(page)).send("Page.getInstallabilityErrors");
  assert.deepEqual(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito"), []);
  await leave();
});

test("a session's end shows while it opens, and gives way if it cannot be opened", async (t) => {
  const scenario = await Scenario.start(t, "A picture.", "Words.");
  const server = await scenario.serve();
  const { page, leave } = await visit(t, browser, server);
  await page.locator("input[type=file]").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
  await page.locator("#drafts img").waitFor();
  await say(page, "First");
  await shown(page, "A picture.");
  await until(async () => !(await server.call("session.info")).active_run);
  const id = await sessionOf(page);
  const second = await newSession(page);
  await say(page, "Second");
  await shown(page, "Words.");
  await until(async () => !(await server.call("session.info")).active_run);

  const held = [];
  await page.route("**/api/session.switch", (route) => held.push(route));
  const choose = async () => {
    await page.locator(`#${id}`).click();
    await shown(page, "A picture.");
    assert.ok(await page.locator("#dock").evaluate((dock) => dock.inert), "a message could go to the other session");
    return until(() => held.pop());
  };
  await (await choose()).fulfill({ json: { ok: false, error: { code: "busy", message: "It is in use." } } });
  await shown(page, "Words.");
  assert.equal(await page.locator("#transcript").getByText("A picture.").count(), 0);
  assert.equal(await sessionOf(page), second);

  const route = await choose();
  await page.route("**/api/workbench.info", (info) => held.push(info), { times: 1 });
  const cell = await page.locator("#transcript .user").elementHandle();
  await route.continue();
  const info = await until(() => held.pop());
  assert.ok(await cell.evaluate((element) => element.isConnected), "it was drawn twice");
  await page.waitForFunction(() => document.querySelector("#transcript img").naturalWidth === 1);

  // A second click, before the sidebar has caught up, changes nothing.
  await page.locator(`#${id}`).click();
  await info.continue();
  await page.locator("#dock:not([inert])").waitFor();
  await say(page, "Third");
  await shown(page, "Third");
  await leave();
});

test("WeChat is bound, a user pairs and is suspended, and it is unbound, all from the settings", async (t) => {
  const [scenario, ilink] = [await Scenario.start(t), await ILink.start(t)];
  const server = await scenario.serve(["--im", "wechat"], { CLAT_ILINK_URL: ilink.url });
  const { page, leave } = await visit(t, browser, server);
  const press = (name) => page.getByRole("button", { name, exact: true }).last().click();
  ilink.statuses = ["need_verifycode", "confirmed"];
  await press("Settings");
  await press("Bind WeChat");
  await page.getByLabel("The digits on the phone").fill(DIGITS);
  assert.ok(await page.getByAltText("The QR code to scan").evaluate((image) => image.naturalWidth > 0));
  await look(page, "wechat-binding");
  await press("Continue");
  await press("Pair a user");
  ilink.say("<b>alice</b>", await page.getByText(/^\/pair \d{6}$/).textContent());
  await press("Suspend");
  await page.getByText("<b>alice</b>Suspended").waitFor();
  await look(page, "wechat-users");
  await press("Unbind");
  await press("Unbind");
  await page.getByRole("button", { name: "Bind WeChat" }).waitFor();
  await leave();
});

test("a command's connection can be allowed for the session", async (t) => {
  const database = createServer((_, response) => response.end("three rows")).listen(0, "127.0.0.1");
  t.after(() => database.close());
  await once(database, "listening");
  const query = () => calls("run_command", { command: `curl -s localhost:${database.address().port}` });
  const scenario = await Scenario.start(t, query(), query(), "Counted.");
  const { page, leave } = await visit(t, browser, await scenario.serve());
  await say(page, "Count the rows");
  const allow = page.getByRole("button", { name: "Allow for this session" });
  await allow.click({ trial: true });
  await look(page, "connection");
  await allow.click();
  await shown(page, "Counted.");
  const results = scenario.requests.findLast((request) => request.tools).messages.filter(({ role }) => role === "tool");
  assert.deepEqual(results.map(({ content }) => content.split("\n")[0]), ["three rows", "three rows"]);
  await leave();
});
