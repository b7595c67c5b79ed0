// The review of a session's diff.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, test } from "node:test";

import { DESKTOP, PHONE, assertNoMarkup, hasFocus, idle, launch, look, say, shown, start, visit } from "./browser.js";
import { Scenario, calls, said, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

/** Forty lines, so that changes at either end are hunks of their own. */
const PRICES = Array.from({ length: 20 }, (_, index) => `def price_${index}(cents):\n    return cents * ${index}\n`).join("");
const run = (command) => calls("run_command", { command });
const file = (page, path) => page.locator(".file").filter({ has: page.getByRole("heading", { name: path, exact: true }) });
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** A tab on the review of a session that has run `command`. */
async function reviewOf(t, files, command) {
  const started = await start(t, browser, run(command));
  for (const [path, content] of Object.entries(files)) started.scenario.write(path, content);
  await started.page.setViewportSize(DESKTOP);
  await say(started.page, "Change it");
  await shown(started.page, "Done.");
  await idle(started.page);
  await started.page.keyboard.press("Alt+r");
  return started;
}

test("three sessions run at once; one asks, and its diff is reviewed, commented on and partly reverted, across a reload and a restart", async (t) => {
  const html = "<img src=x onerror=alert(1)><b>bold</b>";
  const name = "<img src=x onerror=alert(2)>.txt";
  const edited = PRICES.replace("cents * 1\n", `cents * 100  # ${html}\n`).replace("cents * 18\n", "cents * 1800\n");
  const [scenario, gate] = [await Scenario.start(t), Promise.withResolvers()];
  scenario.title = "";
  scenario.write("prices.py", PRICES);
  scenario.commit();
  const steps = [calls("read_file", { path: "prices.py" }), calls("write_file", { path: "prices.py", content: edited }), calls("write_file", { path: name, content: `${html}\n` })];
  scenario.rule = (request) => {
    const prompts = said(request, "user").join("\n");
    if (prompts.includes("Keep the cents")) return "Comments taken.";
    return prompts.includes("Raise") ? (steps[said(request, "tool").length] ?? "Raised.") : ["At work", gate.promise];
  };
  const server = await scenario.serve();
  const { page, leave, restart } = await visit(t, browser, server, { viewport: DESKTOP });
  await page.getByRole("link", { name: "Overview" }).click();
  for (const task of ["Write the docs", "Speed up the search", `Raise ${html}`]) {
    await page.getByLabel("Read Only", { exact: true }).setChecked(task.startsWith("Raise"));
    await page.getByLabel("Task").fill(task);
    await page.keyboard.press("Enter");
  }
  await page.getByText("3 sessions · 1 needs you · 2 running").waitFor();
  const first = page.locator("#live > li").first();
  await first.getByRole("button", { name: "Allow once" }).click({ trial: true });
  assert.equal(await first.locator(".name").textContent(), `Raise ${html}`);
  await assertNoMarkup(page);
  await look(page, "three-sessions");
  await press(first, "Allow in Project Write");
  const raised = page.locator("#live > li", { hasText: "Raise" });
  await raised.getByText("idle").waitFor();
  await raised.getByRole("link", { name: "+3 −2" }).click();

  const [prices, added] = [file(page, "prices.py"), file(page, name)];
  await press(prices, "Comment on added line 4");
  await page.keyboard.type(`Keep the cents ${html}\n`);
  await page.reload();
  await prices.locator(".comment").getByText(`Keep the cents ${html}`).waitFor();
  await press(added, "Comment on added line 1");
  await page.keyboard.type("Who reads");
  await restart(scenario, server);
  await page.keyboard.type(" this?\n");
  await added.locator(".comment").getByText("Who reads this?").waitFor();

  await prices.getByRole("button", { name: /^Revert hunk/ }).last().click();
  await prices.getByText("1800").waitFor({ state: "detached" });
  assert.equal(scenario.read("prices.py"), edited.replace("1800", "18"));
  await added.locator(".added").getByText(html).waitFor();
  await assertNoMarkup(page);
  await look(page, "reviewed");

  await press(page, "Send 2 comments");
  await shown(page, "Comments taken.");
  const prompt = said(scenario.requests.at(-1), "user").find((text) => text.includes("Keep the cents"));
  for (const part of ["prices.py", "cents * 100", `Keep the cents ${html}`, name, "Who reads this?"]) assert.ok(prompt.includes(part), `${part} is not in ${prompt}`);
  await assertNoMarkup(page);
  await page.goBack();
  await prices.locator(".added").waitFor();
  assert.equal(await page.locator(".comment").count(), 0);
  await leave();
});

test("the diff is highlighted, has two sides only where there is room, and is commented on by the keyboard", async (t) => {
  const { scenario, page, leave } = await reviewOf(t, { "prices.py": PRICES, "old.txt": "gone\n", "tail.txt": "end" }, "echo >>tail.txt; sed -i 's/cents \\* 1$/cents + 1/; s/price_18/cost_18/' prices.py; rm old.txt; printf '\\0\\1' >logo.bin");
  const prices = file(page, "prices.py");
  const sides = () => Promise.all([".removed", ".added"].map((kind) => prices.locator(kind).first().boundingBox()));
  await prices.locator(".added .c5", { hasText: "return" }).waitFor();
  assert.deepEqual(await prices.locator(".added mark").allTextContents(), ["+", "cost_18"]);
  await file(page, "logo.bin").getByText("binary").waitFor();
  await file(page, "old.txt").getByText("deleted").waitFor();
  await file(page, "tail.txt").getByText("only the line’s ending differs").waitFor({ state: "attached" });
  const [left, right] = await sides();
  assert.ok(left.y === right.y && left.x < right.x);

  for (const key of ["n", "n", "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
  await hasFocus(prices.getByRole("button", { name: "Comment on removed line 4", exact: true }));
  await page.keyboard.press("Enter");
  await page.keyboard.type("This was right\n");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  await page.keyboard.type("Not a sum, not");
  await look(page, "review");

  await page.setViewportSize(PHONE);
  await prices.locator(".split").first().waitFor({ state: "detached" });
  const [upper, lower] = await sides();
  assert.ok(upper.x === lower.x && upper.y < lower.y);
  await page.keyboard.type(" now");
  await look(page, "review");
  await page.keyboard.press("Escape");
  await hasFocus(prices.getByRole("button", { name: "Comment on added line 4", exact: true }));
  await press(page, "Files");
  await look(page, "review-files");
  await page.keyboard.press("Escape");
  await press(page, "Send 2 comments");
  await until(() => scenario.requests.length === 3);
  assert.match(said(scenario.requests[2], "user").at(-1), /cents \* 1[^]*This was right[^]*cents \+ 1[^]*Not a sum, not now/);
  await leave();
});

test("a comment follows its line and outlasts it, a reverted file can be brought back, and nothing is reverted during a run", async (t) => {
  const { scenario, page, leave } = await reviewOf(t, { "prices.py": PRICES }, "sed -i 's/cents \\* 18/cents * 81/' prices.py; echo hi >new.txt");
  const prices = file(page, "prices.py");
  await press(prices, "Comment on added line 38");
  await page.keyboard.type("Swapped digits\n");

  const gate = Promise.withResolvers();
  scenario.replies.push(run("sed -i '1i import math' prices.py"), [gate.promise, "Moved."]);
  await page.keyboard.press("Alt+r");
  await say(page, "Import it");
  await page.keyboard.press("Alt+r");
  await prices.getByRole("group", { name: "Your comment on line 39" }).waitFor();
  await press(page, "Revert file new.txt");
  await page.locator(".toast").getByText(/run/).waitFor();
  assert.ok(existsSync(scenario.path("new.txt")));
  gate.resolve();
  await page.locator("#review:not(.running)").waitFor();

  await page.getByRole("button", { name: "Revert file new.txt" }).press("Enter");
  await file(page, "new.txt").waitFor({ state: "detached" });
  await hasFocus(prices.getByRole("button", { name: "prices.py", exact: true }));
  assert.ok(!existsSync(scenario.path("new.txt")));
  await press(page, "Bring it back");
  await file(page, "new.txt").getByText("hi").waitFor();

  await press(page, "Revert file prices.py");
  await prices.getByText("It was on line 39, which is no longer in the diff").waitFor();
  assert.equal(scenario.read("prices.py"), PRICES);
  await look(page, "review-reverted");
  await press(prices, "Delete");
  await prices.waitFor({ state: "detached" });
  await leave();
});

test("in Read Only a revert asks, on the review's own screen", async (t) => {
  const { scenario, server, page, leave } = await reviewOf(t, {}, "echo hi >new.txt");
  await server.call("permission.set", { mode: "read-only" });
  await press(page, "Revert file new.txt");
  await press(page, "Allow once");
  await page.getByText("Nothing to review").waitFor();
  assert.ok(!existsSync(scenario.path("new.txt")));
  await look(page, "review-empty");
  await leave();
});

test("of many files and long ones, only what is looked at is fetched and drawn", async (t) => {
  const { page, leave } = await reviewOf(t, {}, "for n in $(seq 100 219); do seq 8 >f$n.txt; done; seq 3000 >long.txt");
  const asked = new Set();
  page.on("request", (request) => request.url().endsWith("review.diff") && request.postDataJSON().paths.forEach((path) => asked.add(path)));
  await page.reload();
  await file(page, "f100.txt").locator(".added").first().waitFor();
  await page.getByText("121 files changed").waitFor();

  await page.locator("#review-list").getByText("f200.txt").click();
  await file(page, "f199.txt").locator(".added").first().waitFor({ state: "attached" });
  const [view, found] = [await page.locator("#review-files").boundingBox(), await file(page, "f200.txt").boundingBox()];
  assert.ok(Math.abs(found.y - view.y) < 20, "the file that was picked has moved away");

  await page.locator("#review-list").getByText("long.txt").click();
  const lines = file(page, "long.txt").locator(".line");
  await lines.first().waitFor();
  assert.equal(await lines.count(), 500);
  await page.getByRole("button", { name: "Show more of the other 2,500 lines" }).click();
  assert.equal(await lines.count(), 2000);
  assert.ok(asked.size < 40 && !asked.has("f150.txt"), [...asked].join());
  await leave();
});
