// Speed, as ratios taken in one run: `CLAT=../target/release/clat npm run bench`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { launch, newSession, visit } from "./browser.js";
import { Scenario, calls, until } from "./kit.js";
import { compare, timed } from "./measure.js";

/** A page is drawn in frames of 17 ms, which is coarse beside the time to open a session. */
const OPENING_ROUNDS = 31;

/** It only keeps the bytes, so that the two cores go to the server. */
async function listen(server) {
  const socket = connect(new URL(server.url).port, "127.0.0.1");
  socket.write(`GET /api/events HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer ${server.token}\r\n\r\n`);
  const chunks = [];
  await once(socket.on("data", (chunk) => chunks.push(chunk)), "data");
  return { socket, events: () => Buffer.concat(chunks).toString().match(/^event: event\n.*\n/gm)?.join("") ?? "" };
}

/** Ten steps of 200 deltas, at up to 1,000 a second, each with a call that reads 40 KB. */
async function run(subscribers) {
  const step = (_, index) => [...Array(200).fill(["word ", () => sleep(1)]).flat(), calls("read_file", { path: "long.txt", start_line: index + 1 })];
  const scenario = await Scenario.start(null, ...Array.from({ length: 10 }, step));
  scenario.write("long.txt", `${"x".repeat(79)}\n`.repeat(500));
  const server = await scenario.serve([], { CLAT_CONTEXT_TOKENS: "1000000" });
  const stream = await server.subscribe();
  const others = await Promise.all(Array.from({ length: subscribers - 1 }, () => listen(server)));
  others[0]?.socket.pause();
  const time = await timed(() => server.call("prompt.send", { text: "Go" }).then(async () => assert.equal((await stream.next("prompt.settled")).outcome.type, "completed")));
  others[0]?.socket.resume();
  const whole = (other) => until(() => other.events().match(/^[^]*"run_completed".*\n/)?.[0]);
  assert.ok(new Set(await Promise.all(others.map(whole))).size <= 1, "the subscribers differ");
  others.forEach(({ socket }) => socket.destroy());
  await scenario.close();
  return time;
}

/** In the page: from a click on a session until its end is drawn, and the server has it open. */
async function timeClick({ id, text }) {
  const start = performance.now();
  const message = document.getElementById("message");
  message.blur();
  document.getElementById(id).click();
  const isDrawn = () => document.querySelector("#transcript:not([aria-busy]) > :last-child")?.textContent.includes(text);
  while (!isDrawn() || document.activeElement !== message) await new Promise(requestAnimationFrame);
  return performance.now() - start;
}

async function session(browser, messages) {
  const scenario = await Scenario.start();
  let server = await scenario.serve();
  for (let turn = 1; turn <= messages / 2; turn++) {
    scenario.replies.push(`Answer ${turn}, with **some** \`code\`.`);
    const send = () => server.call("prompt.send", { text: `Question ${turn}` });
    for (; !(await send().catch((error) => assert.equal(error.code, "busy"))); await sleep(1));
    scenario.requests.length = 0;
  }
  await until(async () => !(await server.call("session.info")).active_run);
  const { session_id: id } = await server.call("session.info");
  const { page } = await visit(null, browser, server);
  const last = `Answer ${messages / 2},`;
  // A locator would look less and less often.
  const isDrawn = (text) => document.querySelector("#transcript:not([aria-busy]) > :last-child")?.textContent.includes(text);
  const drawn = () => page.waitForFunction(isDrawn, last);
  const switchTo = async () => {
    await newSession(page);
    // Otherwise the painting of that screen would be timed too.
    await sleep(300);
    return page.evaluate(timeClick, { id, text: last });
  };
  const open = async () => {
    const { url } = server;
    await page.goto("about:blank");
    await server.stop();
    return timed(async () => {
      server = await scenario.serve(["--continue", "--port", new URL(url).port]);
      await page.goto(url).then(drawn);
    });
  };
  return { scenario, switchTo, open };
}

await compare("A run with 100 subscribers, one stalled / with one", () => run(100), () => run(1));
const browser = await launch();
const [long, short] = [await session(browser, 10_000), await session(browser, 50)];
await compare("Start the server and open the page on 10,000 messages / on 50", long.open, short.open, OPENING_ROUNDS);
await compare("Switch an open page to 10,000 messages / to 50", long.switchTo, short.switchTo, OPENING_ROUNDS);
await Promise.all([browser.close(), long.scenario.close(), short.scenario.close()]);
