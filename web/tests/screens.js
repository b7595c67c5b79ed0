// The speed of the review and the overview, as ratios taken in one run: `CLAT=../target/release/clat npm run bench:screens`.

import { setTimeout as sleep } from "node:timers/promises";

import { DESKTOP, launch, visit } from "./browser.js";
import { Scenario, calls, said } from "./kit.js";
import { compare, median, report, timed } from "./measure.js";

const ROUNDS = 21;
const SOURCE = Array.from({ length: 40 }, (_, index) => `def step_${index}(value):\n    return value + ${index}\n`).join("");
/** How long the model of a busy session takes for a step. */
const STEP_MS = 1000;

/** In the page: resolves to its time since loading once every file in view has been painted with its lines. */
async function firstScreen() {
  const isDrawn = () => {
    const files = document.querySelectorAll(".file");
    for (const file of files) {
      if (file.getBoundingClientRect().top > innerHeight) break;
      if (!file.querySelector(".line")) return false;
    }
    return files.length > 0;
  };
  while (!isDrawn()) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now();
}

/** A session that has changed two hunks in each of `count` files. */
async function review(browser, count) {
  const scenario = await Scenario.start(null, calls("run_command", { command: "sed -i 's/+ 3$/- 3/; s/+ 33$/- 33/' src/*.py" }));
  for (let index = 0; index < count; index++) scenario.write(`src/module_${index}.py`, `# Module ${index}\n${SOURCE}`);
  const server = await scenario.serve();
  const id = await server.begin("Change the signs");
  await server.settled(id);
  const { page } = await visit(null, browser, server);
  await page.setViewportSize(DESKTOP);
  const address = `${server.url}/#/session/${id}`;
  const click = async () => {
    await page.goto("about:blank");
    await page.goto(address);
    await page.locator("#review-count").getByText(`${count}`).waitFor();
    // Otherwise the painting of the conversation would be timed too.
    await sleep(300);
    return page.evaluate(`(async () => {
      const start = performance.now();
      document.getElementById("to-review").click();
      return (await (${firstScreen})()) - start;
    })()`);
  };
  const load = async () => {
    await page.goto("about:blank");
    await page.goto(`${address}/review`, { waitUntil: "commit" });
    return page.evaluate(firstScreen);
  };
  return { scenario, click, load };
}

/** In the page: from a click on the overview's link until it has painted so many rows. */
async function timeOpening(count) {
  const start = performance.now();
  document.getElementById("to-overview").click();
  while (document.querySelectorAll("#live:not([aria-busy]) > li").length < count) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}

/** In the page: from a click on a question's first button until the question has gone. */
async function timeAnswer(control) {
  const start = performance.now();
  control.click();
  while (control.isConnected) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}

/** The processor time that the page takes in ten seconds, which depends little on what else the machine does. */
async function workOf(page) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable", { timeDomain: "threadTicks" });
  await sleep(10_000);
  const { metrics } = await devtools.send("Performance.getMetrics");
  return metrics.find(({ name }) => name === "TaskDuration").value * 1000;
}

/** `count` sessions each run a command every second, and one more asks again and again. */
async function overview(browser, count) {
  const scenario = await Scenario.start();
  scenario.rule = (request) => {
    const step = said(request, "tool").length;
    scenario.requests.length = 0;
    if (said(request, "user").includes("Ask")) return [() => sleep(STEP_MS), calls("write_file", { path: "asked.txt", content: `${step}\n` })];
    return [() => sleep(STEP_MS * (0.5 + Math.random())), calls("run_command", { command: `echo ${step}` })];
  };
  const server = await scenario.serve([], { CLAT_CONTEXT_TOKENS: "1000000" });
  const { page } = await visit(null, browser, server);
  await page.setViewportSize(DESKTOP);
  for (let index = 0; index < count; index++) await server.begin(`Task ${index}`);
  await server.begin("Ask", { mode: "read-only" });

  const times = { open: [], answer: [], key: [] };
  for (let round = 0; round < 11; round++) {
    times.open.push(await page.evaluate(timeOpening, count));
    await page.getByLabel("Task", { exact: true }).focus();
    for (const key of "a new task") {
      times.key.push(await timed(() => page.keyboard.type(key).then(() => page.evaluate(() => new Promise(requestAnimationFrame)))));
      await sleep(100);
    }
    times.answer.push(await page.locator("#live .question .primary:enabled").evaluate(timeAnswer));
    await page.goBack();
    await sleep(300);
  }
  await page.goForward();
  const work = await workOf(page);
  await page.context().close();
  await scenario.close();
  const slowKey = times.key.toSorted((a, b) => a - b)[Math.floor(times.key.length * 0.95)];
  return { open: median(times.open), answer: median(times.answer), slowKey, work };
}

const browser = await launch();
const [large, small] = [await review(browser, 500), await review(browser, 50)];
await compare("The review's first screen after a click, with 500 files / with 50", large.click, small.click, ROUNDS);
await compare("The review's first screen from its address, with 500 files / with 50", large.load, small.load, ROUNDS);
await Promise.all([...browser.contexts().map((context) => context.close()), large.scenario.close(), small.scenario.close()]);

const [many, few] = [await overview(browser, 50), await overview(browser, 5)];
report("Open the overview of 50 busy sessions / of 5", many.open, few.open);
report("Answer a question there", many.answer, few.answer);
report("Draw a typed key there, at the 95th percentile", many.slowKey, few.slowKey);
report("The page's processor time in ten seconds there", many.work, few.work);
await browser.close();
