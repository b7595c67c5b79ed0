// Each tab shows the session that it chose, and what is being written stays with that session.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { holds, idle, launch, look, newSession, openTab, say, sessionOf, shown, start } from "./browser.js";
import { PNG, calls, said, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const echo = (request) => `You said ${said(request, "user").at(-1)}.`;
const prompts = (page) => page.locator("#transcript .user").allTextContents();

test("two tabs keep their own sessions, through Back, Forward, a reload and a restart", async (t) => {
  const { scenario, server, page, leave, restart } = await start(t, browser);
  scenario.rule = echo;
  await say(page, "apples");
  await shown(page, "You said apples.");
  const bookmark = page.url();
  const other = await openTab(page, bookmark);
  await shown(other, "You said apples.");

  await newSession(page);
  await say(page, "pears");
  await shown(page, "You said pears.");
  await server.call("session.new");
  await say(other, "more apples");
  await shown(other, "You said more apples.");
  assert.equal(other.url(), bookmark);
  assert.deepEqual(await prompts(page), ["pears"]);

  await page.getByRole("link", { name: "Review" }).click();
  await page.getByText("Nothing to review").waitFor();
  await page.getByRole("link", { name: "Overview" }).click();
  await page.reload();
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await page.goBack();
  await page.getByText("Nothing to review").waitFor();
  await page.goBack();
  await shown(page, "You said pears.");
  await page.goBack();
  await shown(page, "You said more apples.");
  await page.goForward();
  await shown(page, "You said pears.");

  await restart(scenario, server);
  await say(page, "more pears");
  await shown(page, "You said more pears.");
  await other.reload();
  await shown(other, "You said more apples.");
  assert.deepEqual([await prompts(other), await prompts(page)], [["apples", "more apples"], ["pears", "more pears"]]);

  await idle(page);
  await say(page, "/new ");
  await shown(page, "Started a new session.");
  assert.equal(other.url(), bookmark);
  await leave();
});

test("a draft stays with its session, through a switch, a reload and a restart", async (t) => {
  const { scenario, server, page, leave, restart } = await start(t, browser);
  await say(page, "The first");
  await shown(page, "Done.");
  const saved = await sessionOf(page);
  await page.locator("#message").fill("For the first");
  await page.locator("#files").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });

  // This one has had no prompt, so the server forgets it as it stops.
  const unsaved = await newSession(page);
  await holds(page, "");
  assert.equal(await page.locator("#drafts img").count(), 0);
  await page.getByLabel("Mode", { exact: true }).selectOption("read-only");
  await page.locator("#mode[data-mode=read-only]").waitFor();
  await page.locator("#message").fill("For the second");
  const bookmark = page.url();
  await page.reload();
  await holds(page, "For the second");

  const next = await restart(scenario, server, async () => {
    await page.locator("#message").press("Enter");
    await page.getByText("CLAT cannot be reached.", { exact: true }).waitFor();
  });
  await until(async () => (await sessionOf(page)) !== unsaved);
  const successor = await sessionOf(page);
  await holds(page, "For the second");
  assert.equal((await next.call("workbench.info", { session_id: successor })).permission.mode, "read-only");

  await page.locator(`#${saved}`).click();
  await holds(page, "For the first");
  await page.waitForFunction(() => document.querySelector("#drafts img")?.naturalWidth === 1);
  await page.getByRole("link", { name: "Draft: For the second" }).waitFor();
  await page.locator("#message").press("Enter");
  await until(() => scenario.requests.length === 2);
  assert.match(JSON.stringify(said(scenario.requests[1], "user")), /The first.*For the first.*data:image/);

  await page.goto(bookmark);
  await holds(page, "For the second");
  assert.equal(await sessionOf(page), successor);
  await page.locator("#message").press("Enter");
  await until(() => scenario.requests.length === 3);
  assert.doesNotMatch(JSON.stringify(said(scenario.requests[2], "user")), /first/);
  await leave();
});

test("a message that fails after a switch goes back to the session that it was for", async (t) => {
  const { page, leave } = await start(t, browser);
  const [first, held] = [await sessionOf(page), []];
  await page.route("**/api/message.send", (route) => held.push(route));
  await say(page, "Meant for the first");
  const route = await until(() => held.pop());
  await newSession(page);
  await route.fulfill({ json: { ok: false, error: { code: "internal", message: "the disk is full" } } });
  await page.getByText("The disk is full").waitFor();
  await holds(page, "");
  await page.locator(`#${first}`).click();
  await holds(page, "Meant for the first");
  await leave();
});

test("eight tabs, which are more than a browser has connections for, all work and hear of their questions", async (t) => {
  const { scenario, server, page, leave } = await start(t, browser);
  scenario.rule = (request) => (said(request, "user").at(-1) === "Ask" ? calls("ask_user", { question: "Which one?", options: [{ label: "A" }, { label: "B" }] }) : echo(request));
  const tabs = [];
  for (let number = 0; number < 7; number++) {
    const id = await server.begin(`tab ${number}`);
    tabs.push(await openTab(page, `${server.url}/#/session/${id}`));
    await shown(tabs[number], `You said tab ${number}.`);
  }
  await server.call("prompt.send", { session_id: await sessionOf(tabs[0]), text: "Ask" });
  await tabs[0].getByRole("radio", { name: "B" }).waitFor();
  assert.match(await tabs[0].title(), /^●/);
  await say(tabs[1], "again");
  await shown(tabs[1], "You said again.");
  assert.deepEqual(await prompts(tabs[1]), ["tab 1", "again"]);

  // A tab in the background takes no stream from the others.
  const [hidden, streams] = [await page.context().newPage(), []];
  await hidden.addInitScript(() => Object.defineProperty(document, "hidden", { value: true, configurable: true }));
  hidden.on("request", (request) => request.url().includes("/api/events") && streams.push(request));
  await hidden.goto(tabs[0].url());
  await until(async () => (await hidden.title()).startsWith("●"));
  assert.equal(streams.length, 0);
  await hidden.evaluate(() => delete document.hidden && document.dispatchEvent(new Event("visibilitychange")));
  await hidden.getByRole("radio", { name: "B" }).waitFor();
  await leave();
});

test("unpairing in one tab locks out the other, and leaves no draft behind", async (t) => {
  const { server, page, leave } = await start(t, browser);
  const other = await openTab(page, page.url());
  await other.locator("#message").fill("A secret plan");
  await holds(page, "A secret plan");
  await page.getByRole("button", { name: "Settings" }).click();
  await page.getByRole("button", { name: "Unpair" }).click();
  await page.getByRole("dialog", { name: "Unpair this browser?" }).getByRole("button", { name: "Unpair" }).click();
  for (const tab of [page, other]) await tab.getByRole("heading", { name: "Pair this browser" }).waitFor();
  await server.call("prompt.send", { text: "Not for them" });
  await server.settled();
  assert.equal(await other.getByText("Not for them").count(), 0);
  assert.doesNotMatch(JSON.stringify(await page.context().storageState()), new RegExp(`secret plan|${server.token}`));

  await page.getByLabel("Code or token").fill(server.token);
  await page.keyboard.press("Enter");
  await shown(other, "Not for them");
  await leave();
});

test("a tab whose session is deleted says so, and sends its draft nowhere", async (t) => {
  const { scenario, server, page, leave } = await start(t, browser);
  await say(page, "Short-lived");
  await shown(page, "Done.");
  await idle(page);
  await page.locator("#message").fill("Half a thought");
  await server.call("session.delete", { id: await sessionOf(page) });
  for (const step of [() => look(page, "missing"), () => page.reload(), () => {}]) {
    await page.getByText("This session has been deleted").waitFor();
    await page.locator("#missing").getByText("Half a thought").waitFor();
    await step();
  }
  assert.equal(await page.locator("#message").isVisible(), false);
  await page.getByRole("button", { name: "Start a new session" }).click();
  await page.locator("#welcome").waitFor();
  await holds(page, "");
  assert.equal(scenario.requests.length, 1);
  await leave();
});
