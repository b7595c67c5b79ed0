// Real Chromium on the workbench.

import assert from "node:assert/strict";

import axe from "axe-core";
import { chromium } from "playwright-core";

import { Scenario, until } from "./kit.js";

export const DESKTOP = { width: 1360, height: 820 };
export const PHONE = { width: 390, height: 780 };
/** What the browser itself logs of a request to a server that is down. No page can prevent it. */
const NO_SERVER = /^Failed to load resource: net::ERR_/;

export function launch() {
  // Nothing but the server is to be reached, by the page or by the browser itself.
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
}

/** A paired tab. The test fails on a console error, a dialog, or a request to anywhere else. */
export async function visit(t, browser, server, options = {}) {
  const [context, faults] = [await browser.newContext(options), []];
  context.setDefaultTimeout(20_000);
  let isDown = false;
  context.on("console", (message) => {
    const isExcused = isDown && NO_SERVER.test(message.text());
    if (message.type() === "error" && !isExcused) faults.push(message.text());
  });
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("dialog", (dialog) => faults.push(dialog.message()));
  context.on("request", (request) => new URL(request.url()).origin !== server.url && faults.push(request.url()));
  const page = await context.newPage();
  await page.goto(server.url);
  if (options.viewport) await look(page, "pairing");
  await page.getByLabel("Code or token").fill(server.token);
  await page.keyboard.press("Enter");
  await page.locator("#project:not(:empty)").waitFor({ state: "attached" });
  const leave = async () => {
    await context.close();
    assert.deepEqual(faults, []);
  };
  /** Stops the server, and resolves to another on its port once every tab has found that. */
  const restart = async (scenario, running, whileDown = () => {}) => {
    const offline = (state) => Promise.all(context.pages().map((tab) => tab.locator("#offline").waitFor({ state })));
    isDown = true;
    await running.stop();
    await offline("visible");
    await whileDown();
    const next = await scenario.serve(["--port", new URL(running.url).port]);
    await offline("hidden");
    isDown = false;
    return next;
  };
  t?.after(() => context.close());
  return { page, leave, restart };
}

/** A project with these replies to come, its server, and a paired tab. */
export async function start(t, browser, ...replies) {
  const scenario = await Scenario.start(t, ...replies);
  const server = await scenario.serve();
  return { scenario, server, ...(await visit(t, browser, server)) };
}

/** Another tab of the same browser. */
export async function openTab(page, url) {
  const tab = await page.context().newPage();
  await tab.goto(url);
  await tab.locator("#project:not(:empty)").waitFor({ state: "attached" });
  return tab;
}

export function sessionOf(page) {
  return page.evaluate(() => /session-[0-9a-f-]+/.exec(location.hash)?.[0]);
}

export function idle(page) {
  return page.locator("#stop").waitFor({ state: "hidden" });
}

export function holds(page, text) {
  return until(async () => (await page.locator("#message").inputValue()) === text);
}

/** Does `work`, and waits until the page has had the server discard an upload. */
export function discardsUpload(page, work) {
  return Promise.all([page.waitForResponse("**/api/draft.discard"), work()]);
}

export function hasFocus(locator) {
  return until(() => locator.evaluate((element) => element === document.activeElement));
}

/** Starts a session from the sidebar, and resolves to its id. */
export async function newSession(page) {
  const before = await sessionOf(page);
  await page.locator("#new-session").click();
  await until(async () => (await sessionOf(page)) !== before);
  await page.locator("#welcome").waitFor();
  return sessionOf(page);
}

/** Nothing that a user, a model or a tool has written may have become an element. */
export async function assertNoMarkup(page) {
  assert.equal(await page.locator("body script, body b, img:not([src='/icon.svg'], [src^='blob:']), [onerror], a[href^=javascript]").count(), 0);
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
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${page.viewportSize().width}-${colorScheme}-${name}.png` });
    // The themes differ only in their colours.
    const rules = colorScheme === "dark" ? { runOnly: ["color-contrast", "link-in-text-block"] } : {};
    const { violations } = await page.evaluate((rules) => window.axe.run({ preload: false, resultTypes: ["violations"], ...rules }), rules);
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${name}, ${colorScheme}: ${id} at ${node.target}: ${node.any[0]?.message}`)), []);
  }
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the screen`);
}
