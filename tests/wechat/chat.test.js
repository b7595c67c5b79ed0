import assert from "node:assert/strict";
import { existsSync, globSync, statSync } from "node:fs";
import { text as readText } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { PNG, Scenario, calls, until } from "../../web/tests/kit.js";
import { DIGITS, ILink, KEY_FORMS, OWNER } from "./ilink.js";

const [ALICE, BOB, CAROL, DAVE, ERIN] = ["alice", "bob", "carol", "dave", "erin"].map((name) => `${name}@im.wechat`);
const JPEG = Buffer.from("/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP//////////////////////////////////////////////////////////////////////////////////////wAALCAAIAAgBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAf/EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AH//Z", "base64");
const NEVER = new Promise(() => {});
const UNBOUND = { bound: false, users: [], suspended: [], chats: 0, waiting: 0, unsent: 0, dropped: 0 };

class Bot {
  #read = {};

  static async unbound(t, ...replies) {
    return Object.assign(new Bot(), { scenario: await Scenario.start(t, ...replies), ilink: await ILink.start(t) });
  }

  /** Bound and serving, with Alice and Bob as its users. */
  static async start(t, ...replies) {
    const bot = await Bot.unbound(t, ...replies);
    bot.ilink.statuses = ["confirmed"];
    await bot.run("wechat bind");
    await bot.serve();
    for (const user_id of [ALICE, BOB]) await bot.server.call("wechat.user.allow", { user_id, allowed: true });
    return bot;
  }

  async serve(...flags) {
    this.server = await this.scenario.serve(["--im", "wechat", ...flags], { CLAT_ILINK_URL: this.ilink.url });
  }

  async run(line, { input = "", exits = 0 } = {}) {
    const child = this.scenario.spawn(line.split(" "), { CLAT_ILINK_URL: this.ilink.url });
    // A command may end without reading its input.
    child.stdin.on("error", () => {}).end(input);
    const [printed, [code]] = await Promise.all([readText(child.stdout), child.ended]);
    assert.equal(code, exits, `clat ${line}: ${child.said}`);
    return printed;
  }

  async status() {
    return JSON.parse(await this.run("wechat status --json"));
  }

  /** For each session, its events of one type. */
  async journals(type) {
    const sessions = JSON.parse(await this.run("session list --json"));
    const exported = await Promise.all(sessions.map(({ id }) => this.run(`session export ${id} --format json`)));
    return exported.map((text) => JSON.parse(text).events.filter((event) => event.type === type)).filter((events) => events.length);
  }

  async prompts() {
    return (await this.journals("user_message")).map((events) => events.map(({ text }) => text)).sort();
  }

  /** The next text to this user that matches. */
  async hears(user, pattern) {
    this.#read[user] = await until(() => this.ilink.textsTo(user).findIndex((text, index) => index >= (this.#read[user] ?? 0) && pattern.test(text)) + 1);
    return this.ilink.textsTo(user)[this.#read[user] - 1];
  }

  asks(user, content, pattern) {
    this.ilink.say(user, content);
    return this.hears(user, pattern);
  }

  /** Messages are taken in order, so all before this one have had their effect. */
  catchesUp() {
    return this.asks(BOB, "/help", /\/new.*\/session ID/s);
  }

  /** Whether anything at all, typing included, was sent about this user. */
  noticed(user) {
    return this.ilink.requests.some(({ body }) => JSON.stringify(body ?? {}).includes(user));
  }
}

const wrong = (code) => `/pair ${String((Number(code) + 1) % 1e6).padStart(6, "0")}`;

test("a running server takes up a binding, which is private, replaced only on request, and cleared whole", { timeout: 120_000 }, async (t) => {
  const bot = await Bot.unbound(t);
  const { ilink, scenario } = bot;
  await bot.serve();
  assert.deepEqual(await bot.status(), UNBOUND);
  await bot.run("serve --trust --port 0 --im wechat", { exits: 1 });
  ilink.statuses = ["wait", "scaned_but_redirect", "need_verifycode", "confirmed"];
  assert.match(await bot.run("wechat bind", { input: `7\n${DIGITS}\n` }), /[█▀▄]/);
  assert.equal(statSync(scenario.path("../storage/im.json")).mode & 0o777, 0o600);
  await bot.run("wechat bind", { exits: 1 });
  const first = ilink.token;
  ilink.statuses = ["confirmed"];
  await bot.run("wechat bind --replace");
  assert.notEqual(ilink.token, first);
  await bot.asks(ALICE, `/pair ${(await bot.run("wechat pair")).trim()}`, /Paired/);
  await bot.asks(ALICE, "Hello", /Done/);
  await bot.run("wechat unbind --confirm");
  assert.deepEqual(await bot.status(), UNBOUND);
  const state = existsSync(scenario.path("../storage/im.json")) ? scenario.read("../storage/im.json") : "";
  for (const secret of [first, ilink.token, ALICE]) assert.ok(!(state + bot.server.child.said).includes(secret), secret);
});

test("the API binds, names each state of a login, pairs, and takes users away", async (t) => {
  const bot = await Bot.unbound(t);
  await bot.serve();
  const call = (method, parameters) => bot.server.call(`wechat.${method}`, parameters);
  const states = { expired: "expired", verify_code_blocked: "blocked", binded_redirect: "already_bound", wait: "waiting", scaned: "scanned", need_verifycode: "needs_code" };
  for (const [status, state] of Object.entries(states)) {
    bot.ilink.statuses = [status];
    assert.match((await call("binding.start")).qr_svg, /<svg/);
    assert.equal((await call("binding.poll")).state, state);
  }
  bot.ilink.statuses.push("confirmed");
  await until(async () => (await call("binding.poll", { verify_code: DIGITS })).state === "bound");
  await assert.rejects(call("binding.start"));
  const { code, expires_at_ms } = await call("pairing.create");
  assert.ok(expires_at_ms > Date.now());
  await bot.asks(ALICE, `/pair ${code}`, /Paired/);
  for (const user_id of [BOB, CAROL]) await call("user.allow", { user_id, allowed: true });
  await call("user.allow", { user_id: CAROL, allowed: false });
  await call("user.remove", { user_id: ALICE });
  bot.ilink.say(CAROL, `/pair ${(await call("pairing.create")).code}`);
  for (const user of [ALICE, CAROL]) bot.ilink.say(user, "Hello");
  await bot.catchesUp();
  const { bound, serving, users } = await call("binding.status");
  assert.deepEqual([bound, serving, users, await bot.prompts(), bot.noticed(CAROL)], [true, true, [BOB], [], false]);
  await assert.rejects(call("binding.unbind"));
  await call("binding.unbind", { confirm: "unbind-wechat" });
  assert.deepEqual(await bot.status(), UNBOUND);
});

test("a stranger gets nothing, a code is good once, and five wrong guesses shut a sender out", async (t) => {
  const bot = await Bot.start(t);
  const [, code] = (await bot.run("wechat pair")).match(/^(\d{6})\n$/);
  for (const content of ["Hello", "/help", bot.ilink.image(PNG)]) bot.ilink.say(OWNER, content);
  for (const text of [...Array(5).fill(wrong(code)), `/pair ${code}`]) bot.ilink.say(CAROL, text);
  for (const text of [...Array(4).fill(wrong(code)), `/pair ${code}`]) bot.ilink.say(DAVE, text);
  bot.ilink.say(ERIN, `/pair ${code}`);
  await bot.hears(DAVE, /Paired/);
  await bot.catchesUp();
  assert.deepEqual((await bot.status()).users.sort(), [ALICE, BOB, DAVE]);
  assert.deepEqual([[OWNER, CAROL, ERIN].filter((user) => bot.noticed(user)), bot.ilink.named("download"), bot.scenario.requests], [[], [], []]);
  assert.equal(bot.ilink.textsTo(DAVE).length, 1);
});

test("twenty wrong guesses in all void a code, but not the next one", async (t) => {
  const bot = await Bot.start(t);
  const code = (await bot.run("wechat pair")).trim();
  for (let guess = 0; guess < 20; guess++) bot.ilink.say(`guesser${guess % 10}@im.wechat`, wrong(code));
  bot.ilink.say(CAROL, `/pair ${code}`);
  await bot.catchesUp();
  assert.ok(!bot.noticed(CAROL));
  await bot.asks(CAROL, `/pair ${(await bot.run("wechat pair")).trim()}`, /Paired/);
});

test("each chat has its own session, and gets the turn's last text in chunks", async (t) => {
  const bot = await Bot.start(t, ["Writing", calls("write_file", { path: "a.txt", content: "hi" })], `${"字".repeat(8997)}end`);
  await bot.asks(ALICE, "A1", /end$/);
  assert.deepEqual(bot.ilink.textsTo(ALICE), ["字".repeat(4000), "字".repeat(4000), `${"字".repeat(997)}end`]);
  assert.equal(bot.scenario.read("a.txt"), "hi");
  await bot.asks(BOB, "B1", /Done/);
  await bot.asks(ALICE, "A2", /Done/);
  for (const command of ["/status", "/new"]) await bot.asks(ALICE, command, /\S/);
  await bot.asks(ALICE, "A3", /Done/);
  assert.deepEqual(await bot.prompts(), [["A1", "A2"], ["A3"], ["B1"]]);
  assert.equal(await bot.server.stop(), 0);
  assert.deepEqual(["notifystart", "notifystop"].map((name) => bot.ilink.named(name).length), [1, 1]);
});

test("text steers its own chat's run, another chat waits, and /stop ends a run", async (t) => {
  const gate = Promise.withResolvers();
  const bot = await Bot.start(t, [gate.promise, calls("list_files", {})], "For Alice", "For Bob", [NEVER]);
  const { ilink, scenario } = bot;
  ilink.say(ALICE, "Go");
  await until(() => scenario.requests.length);
  const { context_token } = ilink.say(ALICE, "And be brief");
  await bot.asks(BOB, "Me too", /busy/);
  assert.deepEqual([(await bot.status()).waiting > 0, scenario.requests.length], [true, 1]);
  gate.resolve();
  await Promise.all([bot.hears(ALICE, /For Alice/), bot.hears(BOB, /For Bob/)]);
  assert.equal(ilink.sent.find(({ text }) => text === "For Alice").context_token, context_token);
  assert.match(JSON.stringify(scenario.requests[1].messages.at(-1)), /And be brief/);
  assert.deepEqual(await bot.prompts(), [["Go", "And be brief"], ["Me too"]]);
  ilink.say(ALICE, "Again");
  await until(() => scenario.requests.length === 4);
  await bot.asks(ALICE, "/stop", /Stopped/);
  await bot.asks(BOB, "Free now", /Done/);
});

test("images reach the model with each form of key, and one on another host is not fetched", async (t) => {
  const [bot, elsewhere] = [await Bot.start(t), await ILink.start(t)];
  for (const [index, keyForm] of KEY_FORMS.entries()) {
    await bot.asks(ALICE, bot.ilink.image(index % 2 ? JPEG : PNG, { keyForm, fullUrl: index > 1 }), /Done/);
    assert.equal(JSON.stringify(bot.scenario.requests[index].messages).match(/data:image\//g)?.length, index + 1, keyForm);
  }
  await bot.asks(ALICE, elsewhere.image(PNG, { fullUrl: true }), /image/);
  assert.deepEqual(elsewhere.requests, []);
});

test("an approval hides its arguments, takes only its own user's whole answer, and never widens the mode", async (t) => {
  const commands = ["touch denied.txt", "touch allowed.txt", "git --version", "git --version", "touch later.txt"];
  const bot = await Bot.start(t, ...commands.map((command) => calls("run_command", { command, network: true })));
  const next = async (text) => {
    const question = await bot.asks(ALICE, text, /^(?=.*run_command).*\/allow \w/s);
    assert.doesNotMatch(question, /touch|\.txt|--version/);
    return question.match(/\/allow ([A-Za-z0-9]+)/)[1];
  };
  const first = await next("Go");
  await bot.asks(BOB, `/allow ${first}`, /No question/);
  for (const text of [`please /allow ${first}`, `/allow ${first} please`]) bot.ilink.say(ALICE, text);
  const second = await next(`/deny ${first}`);
  const third = await next(`/allow ${second}`);
  const fourth = await next(`/always ${third}`);
  assert.equal(bot.scenario.requests.length, commands.length);
  await bot.asks(ALICE, `/deny ${fourth}`, /Done/);
  assert.deepEqual(["denied.txt", "allowed.txt", "later.txt"].filter((name) => existsSync(bot.scenario.path(name))), ["allowed.txt"]);
  assert.match(await bot.run("rules list"), /git --version/);
});

test("the model's question is put to the chat, and answered by a choice's number", async (t) => {
  const bot = await Bot.start(t, calls("ask_user", { question: "Which shade?", options: [{ label: "Crimson" }, { label: "Scarlet" }] }));
  const [, id] = (await bot.asks(ALICE, "Go", /Which shade.*2\. Scarlet/s)).match(/\/answer (\w+)/);
  await bot.asks(BOB, `/answer ${id} 1`, /No question/);
  await bot.asks(ALICE, `/answer ${id} 2`, /Done/);
  assert.match(bot.scenario.requests[1].messages.at(-1).content, /Scarlet/);
});

test("/stop ends the prompt just before it, and not the one just after", async (t) => {
  const bot = await Bot.start(t);
  bot.scenario.replies = Array(11).fill([NEVER]);
  for (let delay = 0; delay < 10; delay++) {
    bot.ilink.say(ALICE, "Go");
    await sleep(delay);
    await bot.asks(ALICE, "/stop", /Stopped/);
  }
  bot.ilink.say(ALICE, "The wrong task");
  await until(() => JSON.stringify(bot.scenario.requests).includes("The wrong task"));
  bot.scenario.replies = ["Instead"];
  bot.ilink.say(ALICE, "/stop");
  await bot.asks(ALICE, "Do this", /Instead/);
});

test("a closing server says that the run stopped, and what waited does not run in another project", async (t) => {
  const bot = await Bot.start(t, [NEVER]);
  bot.ilink.say(ALICE, "Go");
  await until(() => bot.scenario.requests.length);
  await bot.asks(BOB, "Delete the build folder", /busy/);
  await bot.server.stop();
  bot.scenario.write("other/file", "");
  await bot.serve("-C", "other");
  await bot.hears(ALICE, /Stopped|interrupted/);
  await bot.hears(BOB, /interrupted.*Delete the build folder/);
  assert.equal(bot.scenario.requests.length, 1);
});

test("a reply that the service never takes is dropped, and holds up no later one", async (t) => {
  const bot = await Bot.start(t, "Unsendable", "Fine");
  const refuse = () => bot.ilink.at("received", "sendmessage", (request) => (refuse(), request.drop()), ({ body }) => body.msg.item_list[0].text_item.text === "Unsendable");
  refuse();
  bot.ilink.say(ALICE, "One");
  await until(() => bot.ilink.named("sendmessage").length);
  await bot.asks(ALICE, "Two", /Fine/);
  await bot.hears(ALICE, /dropped 1/);
});

test("a chunk that fails once just after an outage is tried again", async (t) => {
  const chunks = ["a", "b", "c"].map((letter) => letter.repeat(4000));
  const bot = await Bot.start(t, chunks);
  const refuseOnce = (text) => bot.ilink.at("received", "sendmessage", (request) => request.drop(), ({ body }) => body.msg.item_list[0].text_item.text === text);
  for (const index of [0, 0, 0, 0, 1]) refuseOnce(chunks[index]);
  bot.ilink.say(ALICE, "Go");
  await until(() => bot.ilink.textsTo(ALICE).length === 3);
  assert.deepEqual(bot.ilink.textsTo(ALICE).sort(), chunks);
});

const onWire = (moment, name, matches) => (bot, kill) => bot.ilink.at(moment, name, (request) => kill().then(request.drop), matches);
const onPoll = (moment) => onWire(moment, "getupdates", ({ answer }) => answer.msgs);
const onReply = (moment) => onWire(moment, "sendmessage");
const inModel = (parts) => (bot, kill) => (bot.scenario.replies = [parts(kill)]);
const [ANSWERED, INTERRUPTED, EITHER] = [/^Done\.$/, /interrupted/, /^Done\.$|interrupted/];

const KILLS = [
  ["before the poll's answer", ANSWERED, onPoll("answering")],
  ["after the poll's answer", EITHER, onPoll("answered")],
  ["as the cursor moves on", EITHER, onWire("received", "getupdates", ({ body }) => body.get_updates_buf)],
  ["as the journal is made", EITHER, (bot, kill) => until(() => globSync(bot.scenario.path("../storage/sessions/*/*/session.*")).length).then(kill)],
  ["after the model's request", INTERRUPTED, inModel((kill) => [kill])],
  ["before the end of the model's answer", INTERRUPTED, inModel((kill) => ["Do", kill])],
  ["after the model's answer", EITHER, inModel((kill) => ["Done.", () => void setImmediate(kill)])],
  ["before the reply is taken", ANSWERED, onReply("received")],
  ["before the reply's answer", ANSWERED, onReply("answering")],
  ["after the reply's answer", ANSWERED, onReply("answered")],
];
for (let round = 0, seed = 2691; round < 8; round++) {
  seed = (seed * 48271) % 0x7fffffff;
  // Closer together early on, where most is written.
  const delay = seed % (4 << round);
  KILLS.push([`${delay} ms after the poll, in round ${round}`, EITHER, (bot, kill) => onPoll("answered")(bot, () => sleep(delay).then(kill))]);
}

for (const [when, expected, arm] of KILLS) {
  test(`killed ${when}, it journals the message once and replies once`, async (t) => {
    const bot = await Bot.start(t);
    const { child } = bot.server;
    arm(bot, async () => {
      child.kill("SIGKILL");
      await child.ended;
    });
    bot.ilink.say(ALICE, "First");
    await until(() => child.signalCode);
    await bot.serve();
    const reply = await bot.hears(ALICE, expected);
    bot.scenario.replies = ["Next"];
    await bot.asks(ALICE, "Second", /Next/);
    assert.deepEqual(await bot.prompts(), [["First", "Second"]]);
    assert.deepEqual(bot.ilink.textsTo(ALICE), [reply, "Next"]);
    assert.equal(new Set(bot.ilink.named("sendmessage").map(({ body }) => body.msg.client_id)).size, 2);
  });
}

test("while sending fails the newest 128 chunks are kept, and the user hears of the rest", async (t) => {
  const chunks = Array.from({ length: 130 }, (_, index) => String(index).padEnd(4000, "x"));
  const bot = await Bot.start(t, chunks);
  bot.ilink.failing.sendmessage = { ret: -2, errmsg: "later" };
  bot.ilink.say(ALICE, "Go");
  await until(async () => (await bot.status()).dropped);
  // A restart spares the wait between tries.
  await bot.server.stop();
  const { unsent, dropped } = await bot.status();
  assert.deepEqual([unsent, dropped], [128, 2]);
  bot.ilink.failing = {};
  await bot.serve();
  await bot.hears(ALICE, /dropped/);
  await until(async () => (await bot.status()).unsent === 0);
  assert.deepEqual(bot.ilink.textsTo(ALICE).filter((text) => !text.includes("dropped")), chunks.slice(2));
});

test("a stale token cancels the run and clears the binding", async (t) => {
  const bot = await Bot.start(t, [NEVER]);
  bot.ilink.say(ALICE, "Go");
  await until(() => bot.scenario.requests.length);
  bot.ilink.revoke();
  await until(async () => !(await bot.status()).bound);
  const { outcome } = await until(async () => (await bot.journals("turn_ended")).flat()[0]);
  assert.equal(outcome, "cancelled");
});
