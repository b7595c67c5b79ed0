// Sessions and files can be told apart and found, by the keyboard too, and a session can be deleted.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { PHONE, hasFocus, idle, launch, look, say, sessionOf, shown, start, visit } from "./browser.js";
import { PNG, Scenario, calls, until } from "./kit.js";

const browser = await launch();
after(() => browser.close());

const rows = (page) => page.locator("#sessions a").allInnerTexts();

/** Whether all of it is in the window, and nothing covers or clips its middle. */
function isInView(locator) {
  return locator.evaluate((element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const isInside = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
    return isInside && element.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
  });
}

test("four forks are told apart, and a session is deleted unless it runs", async (t) => {
  const { scenario, server, page, leave } = await start(t, browser);
  await say(page, "The trunk");
  await page.locator("#sessions").getByText("A title").waitFor();
  await idle(page);
  const [trunk, forks] = [await sessionOf(page), []];
  for (let count = 0; count < 4; count++) forks.push((await server.call("session.fork", { id: trunk })).id);
  scenario.replies.push([new Promise(() => {})]);
  await server.call("prompt.send", { session_id: forks[0], text: "Try it with a queue" });
  await page.locator(`#${forks[0]}`).getByText("Try it with a queue").waitFor();
  assert.equal(new Set(await rows(page)).size, 5);
  await look(page, "forks");

  const remove = async (id) => {
    await page.locator(`li:has(#${id})`).getByRole("button", { name: "Delete" }).press("Enter");
    await page.getByRole("dialog").getByRole("button", { name: "Delete" }).press("Enter");
  };
  await remove(forks[0]);
  await page.locator(".toast").waitFor();
  await remove(forks[1]);
  await page.locator(`#${forks[1]}`).waitFor({ state: "detached" });
  await page.locator("#sessions :focus").waitFor();
  await remove(trunk);
  await page.locator("#welcome").waitFor();
  const { sessions } = await server.call("session.list");
  assert.deepEqual(sessions.map(({ id }) => id).sort(), [forks[0], forks[2], forks[3]].sort());
  await leave();
});

test("a search, by the keyboard, opens a long session at its hit, and a restart keeps that place", async (t) => {
  const { scenario, server, page, leave, restart } = await start(t, browser);
  scenario.replies.push("Hay.");
  const id = await server.begin("Message 0.");
  for (let turn = 1; turn < 60; turn++) {
    await server.settled(id);
    scenario.replies.push(turn === 7 ? "The needle is here." : "Hay.");
    await server.call("prompt.send", { session_id: id, text: `Message ${turn}.` });
  }
  await server.settled(id);
  const hit = page.locator("#transcript").getByText("The needle is here.");

  await page.keyboard.press("Alt+k");
  await page.keyboard.type("needle\n");
  await hasFocus(page.locator(".found"));
  assert.ok(await isInView(hit));
  await look(page, "hit");
  await page.reload();
  await hasFocus(page.locator(".found"));
  assert.ok(await isInView(hit));

  await page.keyboard.press("Alt+k");
  await page.keyboard.type("Message 30.");
  await page.locator("#sessions").getByText("Message 30.").waitFor();
  await page.keyboard.press("ArrowDown");
  await hasFocus(page.locator(`#${id}`));
  await page.keyboard.press("ArrowUp");
  await hasFocus(page.locator("#search"));
  await page.keyboard.press("Enter");
  await page.locator(".found").getByText("Message 30.").waitFor();

  await server.call("prompt.send", { session_id: id, text: "One more." });
  await shown(page, "Done.");
  await restart(scenario, server);
  await page.locator(".found").waitFor({ state: "detached" });
  await until(() => isInView(page.locator("#transcript").getByText("Message 30.")));
  await leave();
});

test("two long paths differ wherever they are shown", async (t) => {
  const paths = ["billing", "shipping"].map((name) => `packages/storefront/src/features/checkout/${name}/components/forms/index.ts`);
  const { page, leave } = await start(t, browser, ...paths.map((path) => calls("write_file", { path, content: "export {};\n" })));
  const assertWhole = async (selector) => {
    await page.locator(selector).nth(1).waitFor();
    const isCut = (element) => [element, ...element.querySelectorAll("*")].some((part) => part.scrollWidth > part.clientWidth + 1 && part.clientWidth > 0);
    for (const [index, name] of ["billing", "shipping"].entries()) {
      assert.match(await page.locator(selector).nth(index).innerText(), new RegExp(name));
      assert.equal(await page.locator(selector).nth(index).evaluate(isCut), false, selector);
    }
  };
  await say(page, "Add both");
  await shown(page, "Done.");
  await assertWhole("#changes button");
  await page.setViewportSize(PHONE);
  await assertWhole(".card .subject");
  await page.locator("#message").fill("@index");
  await assertWhole("#completions li");
  await look(page, "paths");
  await leave();
});

test("on a phone, a long approval leaves Deny and Stop in view, and a long list says that there is more", async (t) => {
  const content = Array.from({ length: 80 }, (_, line) => `line ${line}\n`).join("");
  const scenario = await Scenario.start(t, calls("write_file", { path: "long.txt", content }));
  const server = await scenario.serve(["--mode", "read-only"]);
  const { page, leave } = await visit(t, browser, server, { viewport: PHONE, hasTouch: true, isMobile: true });
  const press = (name) => page.getByRole("button", { name, exact: true });
  const send = async (text) => {
    await page.locator("#message").fill(text);
    await press("Send").tap();
  };
  await send("Write it");
  await press("Deny").tap({ trial: true });
  await look(page, "long-approval");
  // The last is what is left while the keyboard is up.
  for (const viewport of [PHONE, { width: 360, height: 600 }, { width: 390, height: 420 }]) {
    await page.setViewportSize(viewport);
    for (const name of ["Allow once", "Deny", "Stop"]) assert.ok(await isInView(press(name)), `${name} at a height of ${viewport.height}`);
  }
  await page.setViewportSize(PHONE);
  await press("Deny").tap();
  await shown(page, "Done.");
  await idle(page);

  await send("/model add");
  const [more, last] = [page.getByText("More below"), page.getByRole("radio").last()];
  await press("Continue").tap({ trial: true });
  await look(page, "providers");
  assert.ok(await isInView(more));
  assert.ok(!(await isInView(last)));
  while (await more.isVisible()) await more.dispatchEvent("click");
  assert.ok(await isInView(last));
  assert.ok(await isInView(press("Continue")));
  await leave();
});

test("Esc closes a drawer and leaves the run alone, and the focus outlasts what held it", async (t) => {
  const { server, page, leave } = await start(t, browser, ["Working", new Promise(() => {})]);
  const message = page.locator("#message");
  await page.setViewportSize(PHONE);
  await say(page, "Go");
  await shown(page, "Working");
  const cancels = [];
  page.on("request", (request) => request.url().endsWith("run.cancel") && cancels.push(request));
  for (const pane of ["sidebar", "panel"]) {
    await page.locator(`#toggle-${pane}`).click();
    await message.press("Escape");
    await page.locator(`#${pane}`).waitFor({ state: "hidden" });
  }
  assert.ok((await server.call("session.info")).active_run);
  assert.equal(cancels.length, 0);

  await page.locator("#files").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
  await page.getByRole("button", { name: "Remove dot.png" }).press("Enter");
  await hasFocus(message);
  await page.keyboard.press("Escape");
  await until(() => cancels.length === 1);
  await leave();
});
