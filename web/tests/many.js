// Many sessions in one server, as ratios taken in one run: `CLAT=… PI=…/cli.js npm run bench:many`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { Scenario, calls } from "./kit.js";

const ROUNDS = 5;
const STEPS = 10;
const WAIT = "sleep 3601";

const results = (request) => request.messages.filter(({ role }) => role === "tool").length;

async function until(holds, pause = 20) {
  while (!holds()) await sleep(pause);
}

function countSleepers() {
  return execFileSync("ps", ["-Ao", "args"], { encoding: "utf8" }).split("\n").filter((line) => line === WAIT).length;
}

/** In MiB, once `count` commands run. The processes between CLAT and a command share CLAT's memory. */
async function memory(pid, count) {
  await until(() => countSleepers() === count, 500);
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/^VmHWM:\s+(\d+)/m)[1]) / 1024;
}

/** Three short commands, and then one that lasts. */
const working = (tool) => (request) => calls(tool, { command: results(request) < 3 ? `ls -l; echo ${results(request)}` : WAIT });

async function memoryOfClat(count) {
  const scenario = await Scenario.start();
  scenario.rule = working("run_command");
  const server = await scenario.serve();
  await Promise.all(Array.from({ length: count }, () => server.begin("Work")));
  const held = await memory(server.child.pid, count);
  await scenario.close();
  return held;
}

async function memoryOfPi(script) {
  const scenario = await Scenario.start();
  scenario.rule = working("bash");
  const provider = { baseUrl: scenario.modelUrl, api: "openai-completions", apiKey: "none", models: [{ id: "scripted" }] };
  scenario.write("../home/.pi/agent/models.json", JSON.stringify({ providers: { local: provider } }));
  const pi = scenario.spawn([script, "--model", "local/scripted", "-p", "Work"], { PI_OFFLINE: "1", PI_TELEMETRY: "0", PI_SKIP_VERSION_CHECK: "1" }, process.execPath);
  pi.stdin.end();
  const held = await memory(pi.pid, 1);
  await scenario.close();
  return held;
}

/** One hangs in its model, one in a command and one at a question, and a reader of each reads nothing. */
async function stall(server) {
  const ids = await Promise.all(["Hang", "Sleep", "Ask"].map((text) => server.begin(text)));
  return ids.map((id) => {
    const socket = connect(new URL(server.url).port, "127.0.0.1").pause();
    socket.write(`GET /api/events?session_id=${id} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer ${server.token}\r\n\r\n`);
    return socket.on("error", () => {});
  });
}

async function timeOfFifty(isBesideStalled) {
  const scenario = await Scenario.start();
  let finished = 0;
  scenario.rule = (request) => {
    const is = (text) => request.messages.some(({ content }) => content === text);
    if (is("Hang")) return ["Hm", new Promise(() => {})];
    if (is("Sleep") || is("Ask")) return calls("run_command", { command: WAIT, network: is("Ask") });
    if (results(request) < STEPS) return calls("run_command", { command: `echo ${results(request)}` });
    assert.match(request.messages.at(-1).content, /Exit code 0/);
    finished++;
    return "Done.";
  };
  const server = await scenario.serve();
  const readers = isBesideStalled ? await stall(server) : [];
  const start = performance.now();
  await Promise.all(Array.from({ length: 50 }, () => server.begin("Work")));
  await until(() => finished === 50);
  const time = performance.now() - start;
  readers.forEach((reader) => reader.destroy());
  await scenario.close();
  return time;
}

function compare(what, unit, figure, base) {
  console.log(`${what}: ${figure.toFixed(0)} ${unit} / ${base.toFixed(0)} ${unit} = ${(figure / base).toFixed(2)}`);
}

assert.ok(process.env.PI, "set PI to the cli.js of pi");
const pi = await memoryOfPi(process.env.PI);
for (const count of [50, 500]) compare(`The memory of ${count} sessions that run commands / of one pi`, "MiB", await memoryOfClat(count), pi);
const times = [[], []];
for (let round = 0; round < ROUNDS; round++) for (const [index, each] of times.entries()) each.push(await timeOfFifty(index === 0));
compare(`50 sessions take ${STEPS} steps each, beside three stalled ones / alone`, "ms", ...times.map((all) => all.sort((a, b) => a - b)[ROUNDS >> 1]));
