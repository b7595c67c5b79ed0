// The overview of live sessions.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, test } from "node:test";

import { PHONE, hasFocus, launch, look, shown, start, visit } from "./browser.js";
import { Scenario, calls, said, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const names = (page) => page.locator("#live .name").allTextContents();
const row = (page, name) => page.locator("#live > li").filter({ has: page.getByRole("link", { name }) });
const write = (path) => calls("write_file", { path, content: "one\ntwo\n" });
const endless = () => [new Promise(() => {})];

/** Resolves once the page has had two more answers, and so has drawn the first. */
async function polled(page) {
  for (let count = 0; count < 2; count++) await page.waitForResponse("**/api/session.overview");
}

test("it shows every project's sessions, the waiting first and children under their parent, and starts and answers them", async (t) => {
  const scenario = await Scenario.start(t, "Trusted.");
  scenario.title = "";
  for (const folder of [".", "../docs-site"]) {
    scenario.write(`${folder}/a.txt`, "a\n");
    scenario.commit(folder);
  }
  await scenario.run("exec", "--trust", "-C", scenario.path("../docs-site"), "Hello");
  scenario.rule = (request) => {
    const [prompt, steps] = [said(request, "user").join(), said(request, "tool").length];
    if (prompt.includes("Count the pages")) return calls("run_command", { command: "sleep 600" });
    if (prompt.includes("Lead")) return calls("delegate", { task: "Count the pages" });
    if (prompt.includes("Choose")) return steps === 0 ? calls("ask_user", { question: "Which colour?", options: [{ label: "Red" }, { label: "Blue" }] }) : "Chosen.";
    return steps === 0 ? write("new.txt") : "Written.";
  };
  const server = await scenario.serve();
  await server.begin("Lead the count");
  const { page, leave } = await visit(t, browser, server);
  await page.keyboard.press("Alt+o");
  await row(page, "Count the pages").getByText("sleep 600").waitFor();

  await page.getByLabel("Project to start in").selectOption(scenario.path("../docs-site"));
  await page.getByLabel("In a worktree", { exact: true }).check();
  await page.getByLabel("Task").fill("Write a page");
  await page.keyboard.press("Enter");
  await row(page, "Write a page").getByText("+2 −0").waitFor();
  assert.match(await row(page, "Write a page").innerText(), /docs-site · clat\/task-[^]*tokens/);
  assert.ok(!existsSync(scenario.path("../docs-site/new.txt")));

  await server.begin("Choose a colour");
  await page.getByRole("radio", { name: "Blue" }).check();
  const listed = await names(page);
  assert.equal(listed[0], "Choose a colour");
  assert.match(listed[listed.indexOf("Lead the count") + 1], /^↳ .*Count the pages/);
  assert.match(await row(page, "Lead the count").innerText(), /project · main/);
  assert.match(await page.title(), /^● Overview/);
  await page.getByRole("link", { name: "Overview 1 needs you" }).waitFor();
  await look(page, "overview");
  await page.setViewportSize(PHONE);
  await look(page, "overview");
  await page.getByRole("button", { name: "Continue" }).click();
  await row(page, "Choose a colour").getByText("idle").waitFor();
  assert.match(said(scenario.requests.at(-1), "tool")[0], /Blue/);

  await page.getByRole("button", { name: "Stop Lead the count" }).click();
  await row(page, "Lead the count").getByText("idle").waitFor();
  await row(page, "Write a page").getByRole("link", { name: "+2" }).click();
  await page.locator(".file").getByText("two").waitFor();
  await page.getByRole("link", { name: "Conversation" }).click();
  await shown(page, "Written.");
  await leave();
});

test("a session that has ended unseen stays, as done or as failed, until it is opened", async (t) => {
  const { scenario, page, leave } = await start(t, browser);
  scenario.title = "";
  scenario.rule = (request) => (said(request, "user").join().includes("Break") ? { status: 400, message: "Bad request" } : "Finished.");
  for (const task of ["Work", "Break"]) await scenario.run("--bg", task);
  await page.keyboard.press("Alt+o");
  await row(page, "Work").getByText("done", { exact: true }).waitFor();
  await row(page, "Break").getByText("failed", { exact: true }).waitFor();
  assert.equal(await page.getByRole("button", { name: /^Stop/ }).count(), 0);
  await look(page, "overview-ended");

  await page.getByRole("link", { name: "Work" }).first().click();
  await shown(page, "Finished.");
  await page.keyboard.press("Alt+o");
  await row(page, "Work").getByText("idle").waitFor();
  await leave();
});

test("polling takes no focus, loses no text, and moves no button from under the pointer", async (t) => {
  const { scenario, server, page, leave } = await start(t, browser);
  scenario.title = "";
  scenario.rule = (request) => (said(request, "tool").length === 0 ? write(`${said(request, "user").at(-1)}.txt`) : endless());
  const ask = (name) => server.begin(name, { mode: "read-only" });
  const allow = async (session_id) => {
    const { sessions } = await server.call("session.overview");
    const [{ request }] = sessions.find(({ id }) => id === session_id).questions;
    await server.call("approval.respond", { session_id, rpc_id: request.id, decision: "allow" });
  };
  const ids = { first: await ask("first"), second: await ask("second") };
  await page.keyboard.press("Alt+o");
  await page.getByLabel("Task").fill("Half a task");
  await page.locator("#live .question").nth(1).waitFor();
  const [upper, lower] = await names(page);

  // The question above it goes while the pointer rests on a button.
  const button = row(page, lower).getByRole("button", { name: "Allow once" });
  await button.click({ trial: true });
  await button.hover();
  const place = await button.boundingBox();
  await allow(ids[upper]);
  await row(page, upper).getByText("running").waitFor();
  await polled(page);
  assert.deepEqual(await button.boundingBox(), place);

  // Its row goes to the top, and another comes, while a reason is being typed.
  const reason = row(page, lower).getByLabel("Why you deny it");
  await reason.fill("Not that");
  await page.mouse.move(0, 0);
  await ask("third");
  await row(page, "third").getByRole("button", { name: "Deny" }).waitFor();
  assert.equal((await names(page)).at(-1), upper);
  await page.keyboard.type(" name\n");
  await until(() => scenario.requests.some((request) => /Not that name/.test(said(request, "tool"))));
  await hasFocus(row(page, lower).getByRole("link", { name: lower }));
  await page.reload();
  await until(async () => (await page.getByLabel("Task").inputValue()) === "Half a task");
  await leave();
});

test("a task that cannot be started comes back, with the reason", async (t) => {
  const { scenario, page, leave } = await start(t, browser);
  await page.keyboard.press("Alt+o");
  await page.getByLabel("In a worktree", { exact: true }).check();
  await page.getByLabel("Task").fill("No repository here");
  await page.keyboard.press("Enter");
  await page.locator("#start-outcome").getByText(/git/).waitFor();
  assert.equal(await page.getByLabel("Task").inputValue(), "No repository here");
  assert.equal(scenario.requests.length, 0);
  await look(page, "overview-empty");
  await leave();
});
