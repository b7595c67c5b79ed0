// The conversation says in words what was done, what went wrong, and what is being waited for.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { PHONE, discardsUpload, hasFocus, holds, idle, launch, look, say, sessionOf, shown, start } from "./browser.js";
import { PNG, calls, said, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const DOT = { name: "dot.png", mimeType: "image/png", buffer: PNG };

/** The state, the words and whether it is open, of each card that is not within another. */
function cards(page) {
  return page.locator("#transcript > .card").evaluateAll((all) => {
    return all.map((card) => [card.dataset.state, card.querySelector("strong").textContent, card.querySelector(".subject").textContent, card.open]);
  });
}

test("a command that fails, times out, crashes or is stopped looks like a failure, also after a reload", async (t) => {
  const run = (command, more) => calls("run_command", { command, ...more });
  const { page, leave } = await start(t, browser, run("true"), run("exit 3"), run("sleep 30", { timeout_seconds: 1 }), run("kill -SEGV $$"), run("echo begun; sleep 31"));
  await page.setViewportSize(PHONE);
  await say(page, "Try them");
  await page.locator(".terminal").getByText("begun").waitFor();
  await page.keyboard.press("Escape");
  for (const step of [() => look(page, "failures").then(() => page.reload()), () => {}]) {
    await shown(page, "Stopped.");
    const [good, ...bad] = await cards(page);
    assert.deepEqual(good, ["done", "Ran", "true", false]);
    assert.deepEqual(bad.map(([state, , , isOpen]) => [state, isOpen]), Array(4).fill(["failed", true]));
    await step();
  }
  await leave();
});

test("a card names what it acts on, and a run of lookups is one card", async (t) => {
  const { scenario, page, leave } = await start(
    t,
    browser,
    calls("run_command", { sandbox: "auto", command: "cd docs\nrm -rf build" }),
    calls("write_file", { content: "some words", path: "notes.txt" }),
    calls("read_file", { path: "docs/a.md" }),
    [{ reasoning_content: "And the other." }, calls("read_file", { path: "docs/b.md" })],
    calls("read_file", { path: "notes.txt" }),
    calls("edit_file", { path: "notes.txt", old_string: "some", new_string: "more" }),
    calls("read_file", { path: "notes.txt" }),
    calls("read_file", { path: "none.txt" }),
    calls("edit_file", { path: "notes.txt", old_string: "not there", new_string: "x" }),
  );
  for (const name of ["a", "b"]) scenario.write(`docs/${name}.md`, `All about ${name}\n`);
  await say(page, "Tidy up");
  for (const step of [() => look(page, "cards").then(() => page.reload()), () => {}]) {
    await shown(page, "Done.");
    assert.deepEqual(await cards(page), [
      ["done", "Ran", "cd docs ↵ rm -rf build", false],
      ["done", "Wrote", "notes.txt", true],
      ["done", "Explored", "docs/a.md, docs/b.md, notes.txt", false],
      ["done", "Edited", "notes.txt", true],
      ["failed", "Explored", "notes.txt, none.txt", true],
      ["failed", "Editing", "notes.txt", true],
    ]);
    await step();
  }
  await page.getByText("3 lookups").click();
  await page.locator(".lookup").getByText("docs/b.md").first().click();
  await shown(page, "All about b");
  await leave();
});

test("a silent model has a clock, which a reload does not set back", async (t) => {
  const { scenario, page, leave } = await start(t, browser, [new Promise(() => {})]);
  await say(page, "Think");
  await until(() => scenario.requests.length === 1);
  await page.getByText("Thinking…").waitFor();
  await page.clock.setFixedTime(Date.now() + 600_000);
  for (const step of [() => look(page, "silence").then(() => page.reload()), () => {}]) {
    await page.getByText(/The model has sent nothing for 10 min/).waitFor();
    await step();
  }
  await page.getByRole("button", { name: "Stop" }).press("Enter");
  await shown(page, "Stopped.");
  await hasFocus(page.locator("#message"));
  assert.equal(await page.locator("#doing").textContent(), "");
  await leave();
});

test("a failed run can be tried again, also after a reload", async (t) => {
  const refusal = { status: 401, message: "No such key" };
  const { scenario, page, leave } = await start(t, browser, refusal, refusal, "It works now.");
  const retry = page.getByRole("button", { name: "Try again", exact: true });
  await say(page, "Build it");
  await retry.click();
  await until(() => scenario.requests.length === 2);
  await page.locator(".setback").nth(1).waitFor();
  await look(page, "failed-run");
  await page.reload();
  await retry.click();
  await shown(page, "It works now.");
  assert.match(said(scenario.requests[2], "user").join(), /Build it/);
  assert.equal(await retry.count(), 0);
  await leave();
});

test("images that are slow to send are shown meanwhile", async (t) => {
  const { page, leave } = await start(t, browser);
  const held = [];
  await page.route("**/api/drafts/**", (route) => held.push(route));
  await page.locator("#files").setInputFiles([DOT, { ...DOT, name: "other.png" }]);
  await say(page, "Compare these");
  for (const number of [1, 2]) {
    await page.getByText(`Sending 2 images (${number} of 2)… Compare these`).waitFor();
    await (await until(() => held.pop())).continue();
  }
  await shown(page, "Done.");
  assert.equal(await page.locator("#sending li").count(), 0);
  await leave();
});

test("an image goes with a command that starts a run, stays for one that does not, and comes back with a rewound prompt", async (t) => {
  const { scenario, page, leave } = await start(t, browser, "A plan.", calls("write_file", { path: "a.txt", content: "a\n" }));
  const hasImage = (request) => /data:image/.test(JSON.stringify(request.messages.findLast(({ role }) => role === "user")));
  const attached = page.locator("#drafts").getByAltText("dot.png");
  await page.locator("#files").setInputFiles(DOT);
  await say(page, "/usage ");
  await page.locator(".shown").getByText("/usage").waitFor();
  await attached.waitFor();
  await say(page, "/plan Match this");
  await shown(page, "A plan.");
  assert.ok(hasImage(scenario.requests[0]));
  assert.equal(await attached.count(), 0);
  await idle(page);
  await say(page, "/plan off");
  await page.locator(".shown").getByText("/plan off").waitFor();

  await page.locator("#files").setInputFiles(DOT);
  await say(page, "Make it so");
  await shown(page, "Done.");
  await idle(page);
  const longer = await sessionOf(page);
  await discardsUpload(page, () => say(page, "/rewind 2"));
  await holds(page, "Make it so");
  await attached.waitFor();
  assert.notEqual(await sessionOf(page), longer);
  await page.locator(".shown").getByText("a.txt").first().waitFor();
  assert.throws(() => scenario.read("a.txt"), /ENOENT/);
  await page.locator("#message").press("Enter");
  await until(() => scenario.requests.length === 4);
  assert.ok(hasImage(scenario.requests[3]));
  await leave();
});

test("a job's address is a link above the composer, until the job ends", async (t) => {
  const serve = "python3 -m http.server 0 --bind 127.0.0.1 & until [ -e stop ]; do sleep 0.1; done; kill $!";
  const { scenario, page, leave } = await start(t, browser, calls("run_command", { command: serve, keep_alive: true }));
  await say(page, "Serve it");
  await page.locator(".question .primary").click();
  await shown(page, "Done.");
  const link = page.locator("#status-items").getByRole("link");
  assert.match(await link.getAttribute("href"), /^http:\/\/(localhost|127\.0\.0\.1):\d+/);
  await look(page, "job");
  scenario.write("stop", "");
  await link.waitFor({ state: "detached" });
  await leave();
});
