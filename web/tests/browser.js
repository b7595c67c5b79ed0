// Real Chromium on the workbench.

import assert from "node:assert/strict";

import axe from "axe-core";
import { chromium } from "playwright-core";

export function launch() {
  // Nothing but the server is to be reached, by the page or by the browser itself.
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
}

/** A paired tab. The test fails on a console error, a dialog, or a request to anywhere else. */
export async function visit(t, browser, server, options = {}) {
  const [context, faults] = [await browser.newContext(options), []];
  context.setDefaultTimeout(20_000);
  context.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("dialog", (dialog) => faults.push(dialog.message()));
  context.on("request", (request) => new URL(request.url()).origin !== server.url && faults.push(request.url()));
  const page = await context.newPage();
  await page.goto(server.url);
  await look(page, "pairing");
  await page.getByLabel("Code or token").fill(server.token);
  await page.keyboard.press("Enter");
  await page.locator("#project:not(:empty)").waitFor({ state: "attached" });
  const leave = async () => {
    await context.close();
    assert.deepEqual(faults, []);
  };
  t?.after(() => context.close());
  return { page, leave };
}

export async function say(page, text) {
  await page.getByLabel("Message", { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

export function shown(page, text) {
  return page.locator("#transcript").getByText(text).first().waitFor();
}

/** Checks a screen with axe in both themes. With SCREENSHOTS set to a folder, it is saved there too. */
export async function look(page, name) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${page.viewportSize().width}-${colorScheme}-${name}.png` });
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${name}, ${colorScheme}: ${id} at ${node.target}: ${node.any[0]?.message}`)), []);
  }
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the screen`);
}
