import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { request } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { PNG, Scenario, calls, until } from "./kit.js";

/** `fetch` would not send a Host of our choice. */
async function status(server, path, headers, method = "POST") {
  const sent = request(server.url + path, { method, headers, agent: false });
  sent.flushHeaders();
  if (!headers["content-length"]) sent.end();
  const [response] = await once(sent, "response");
  sent.on("error", () => {}).destroy();
  return response.statusCode;
}

test("a wrong token, origin, host or size is refused", async (t) => {
  const server = await (await Scenario.start(t)).serve();
  const info = (headers) => status(server, "/api/workbench.info", { ...server.headers, ...headers });
  assert.equal(await info({ origin: server.url }), 200);
  assert.equal(await info({ host: "localhost:9000", origin: "http://localhost:9000" }), 200);
  assert.equal(await info({ authorization: "Bearer wrong" }), 401);
  for (const path of ["/api/events", `/api/events?token=${server.token}`, "/api/attachments/a"]) assert.equal(await status(server, path, {}, "GET"), 401);
  assert.equal(await status(server, "/auth", {}), 401);
  for (const origin of ["https://example.org", "null", "http://127.0.0.1:1"]) assert.equal(await info({ origin }), 403);
  for (const host of ["example.org", "localhost.example.org", "127.0.0.1:1@example.org"]) assert.equal(await info({ host }), 403);
  assert.equal(await status(server, "/", { host: "example.org" }, "GET"), 403);
  assert.equal(await info({ "content-length": (4 << 20) + 1 }), 413);
  assert.match((await fetch(server.url)).headers.get("content-security-policy"), /default-src 'none'/);
  assert.match((await server.post("prompt.send", "{")).error.message, /not a JSON object/);
  await assert.rejects(server.call("prompt.send"), /`text` is missing/);
  await assert.rejects(server.call("permission.set", { mode: "danger-full-access" }), /confirm/);
});

test("the token lasts, is private, and is replaced only on request", async (t) => {
  const scenario = await Scenario.start(t);
  const tokenOf = async (...words) => {
    const server = await scenario.serve(words);
    await server.call("session.info");
    assert.equal(await server.stop(), 0);
    assert.ok(!server.child.said.includes(server.token));
    return server.token;
  };
  await tokenOf("--token", "for-this-process");
  assert.ok(!existsSync(scenario.path("../storage/web-token")));
  const first = await tokenOf();
  assert.equal(statSync(scenario.path("../storage/web-token")).mode & 0o777, 0o600);
  assert.equal(await tokenOf(), first);
  assert.notEqual(await tokenOf("--rotate-token"), first);
});

test("whenever a client joins, it misses nothing and sees nothing twice", async (t) => {
  const words = (turn) => Array.from({ length: 20 }, (_, index) => `${turn}.${index} `);
  const paced = (turn) => words(turn).flatMap((word) => [word, () => sleep(3)]);
  const server = await (await Scenario.start(t, [...paced(0), calls("list_files", {})], paced(1), paced(2), paced(3))).serve();
  const [first, joined] = [await server.subscribe(), []];
  const joining = setInterval(() => joined.push(server.subscribe()), 7);
  for (const text of ["a", "b", "c"]) await server.call("prompt.send", { text }).then(() => first.next("prompt.settled"));
  clearInterval(joining);
  const whole = [0, 1, 2, 3].flatMap(words).join("");
  assert.ok(joined.length > 10);
  for (const stream of await Promise.all(joined)) {
    await until(() => stream.said().endsWith("3.19 "));
    assert.equal(stream.said(), whole);
  }
});

test("a question waits for whoever joins, is answered once, and names who answered", async (t) => {
  const scenario = await Scenario.start(t, calls("write_file", { path: "a.txt", content: "hi" }));
  const server = await scenario.serve();
  await server.call("permission.set", { mode: "read-only" });
  const first = await server.subscribe();
  await server.call("prompt.send", { text: "Write it" });
  const { rpc_id } = await first.next("approval.requested");
  first.close();
  const second = await server.subscribe();
  assert.equal((await second.next("approval.requested")).rpc_id, rpc_id);
  await assert.rejects(server.call("prompt.send", { text: "Another" }), { code: "busy" });
  await server.call("approval.respond", { rpc_id, decision: "allow" });
  await assert.rejects(server.call("approval.respond", { rpc_id, decision: "deny" }), { code: "not-pending" });
  assert.equal((await second.next("prompt.settled")).outcome.type, "completed");
  assert.match(second.events("approval_resolved")[0].actor, /HTTP from 127\.0\.0\.1/);
  assert.equal(scenario.read("a.txt"), "hi");
  assert.equal((await server.call("session.changes")).files[0].path, "a.txt");
});

test("a message that is sent twice runs once, and steering and cancel reach the run", async (t) => {
  const gate = Promise.withResolvers();
  const scenario = await Scenario.start(t, [gate.promise, calls("list_files", {})], ["Working", new Promise(() => {})]);
  const server = await scenario.serve();
  const [stream, message] = [await server.subscribe(), { text: "Go", client_message_id: "m" }];
  const [first, second] = await Promise.all([server.call("prompt.send", message), server.call("prompt.send", message)]);
  assert.equal(first.prompt_rpc_id, second.prompt_rpc_id);
  await assert.rejects(server.call("prompt.send", { ...message, text: "Other" }));
  await until(() => scenario.requests.length);
  await server.call("steer.send", { text: "And be brief" });
  gate.resolve();
  await until(() => stream.said());
  await server.call("run.cancel");
  const settled = await stream.next("prompt.settled");
  assert.deepEqual([settled.prompt_rpc_id, settled.outcome.type], [first.prompt_rpc_id, "cancelled"]);
  assert.equal(scenario.requests.length, 2);
  assert.match(JSON.stringify(scenario.requests[1].messages.at(-1)), /And be brief/);
});

test("an image belongs to its draft, and is served only in its session", async (t) => {
  const server = await (await Scenario.start(t)).serve();
  const stream = await server.subscribe();
  const { draft_scope_id } = await server.call("draft.open", { client_draft_id: "d" });
  assert.equal((await server.post(`drafts/${draft_scope_id}/images`, "<svg/>")).ok, false);
  const { upload_id, image } = (await server.post(`drafts/${draft_scope_id}/images`, PNG)).value;
  await assert.rejects(server.call("prompt.send", { text: "See", attachments: [upload_id], draft_scope_id: "other" }));
  await server.call("prompt.send", { text: "See", attachments: [upload_id], draft_scope_id });
  await stream.next("prompt.settled");
  const served = () => status(server, `/api/attachments/${encodeURIComponent(image.id ?? image.attachment_id)}`, server.headers, "GET");
  assert.equal(await served(), 200);
  await server.call("session.new");
  assert.equal(await served(), 404);
});

test("history comes in pages, and sessions are renamed, found and forked", async (t) => {
  const server = await (await Scenario.start(t)).serve();
  const stream = await server.subscribe();
  for (const text of ["one", "two", "three"]) await server.call("prompt.send", { text }).then(() => stream.next("prompt.settled"));
  const prompts = ({ events }) => events.filter((entry) => entry.type === "user_message").map((entry) => entry.text);
  const last = await server.call("session.history", { max_messages: 2 });
  const before = await server.call("session.history", { before_seq: last.events[0].seq });
  assert.deepEqual([prompts(before), before.has_more, prompts(last), last.has_more], [["one", "two"], false, ["three"], true]);

  const { session_id: id } = await server.call("session.info");
  await server.call("session.rename", { id: null, session_id: id, title: "Counting" });
  assert.deepEqual((await server.call("session.list", { query: "Counting" })).sessions.map((each) => each.id), [id]);
  const { selection_generation } = await server.call("workbench.info");
  await server.call("session.switch", await server.call("session.fork", { id, turn: 1 }));
  assert.deepEqual(prompts(await server.call("session.history")), ["one"]);
  await assert.rejects(server.call("prompt.send", { text: "Late", expected_selection_generation: selection_generation }), { code: "busy" });
});

test("a profile's key can be set and never read, and an override reaches the model", async (t) => {
  const scenario = await Scenario.start(t);
  const server = await scenario.serve();
  const stream = await server.subscribe();
  const saved = await server.call("model.profile.save", { name: "work", profile: { base_url: "http://127.0.0.1:1/v1", model: "m" }, key: "sk-very-secret" });
  assert.doesNotMatch(JSON.stringify([saved, await server.call("model.settings.get")]), /very-secret/);
  await server.call("model.profile.delete", { name: "work" });
  await server.call("model.overrides.set", { field: "temperature", state: "set", value: 0.5 });
  await server.call("prompt.send", { text: "Hi" }).then(() => stream.next("prompt.settled"));
  assert.equal(scenario.requests[0].temperature, 0.5);
});

test("a lowered mode outlives a kill, /rules lists what applies, and a closed session can be read", async (t) => {
  const scenario = await Scenario.start(t);
  const first = await scenario.serve();
  const stream = await first.subscribe();
  await first.call("permission.set", { mode: "danger-full-access", confirm: "danger-full-access" });
  await first.call("prompt.send", { text: "Earlier" }).then(() => stream.next("prompt.settled"));
  await first.call("permission.set", { mode: "read-only" });
  first.child.kill("SIGKILL");
  await first.child.ended;

  scenario.write("../storage/rules.toml", '[[rule]]\nproject = "*"\ncommand = "make check"\n[[rule]]\nproject = "/elsewhere"\ncommand = "make all"\n');
  const server = await scenario.serve(["--continue"]);
  const { permission, session } = await server.call("workbench.info");
  assert.equal(permission.mode, "read-only");
  assert.deepEqual((await server.call("command.run", { command: "/rules" })).text.match(/make \w+/g), ["make check"]);
  await server.call("session.new");
  assert.equal((await server.call("session.history", { id: session.id })).events[0].text, "Earlier");
});

test("two sessions run at once by their ids, and the selection stays where it is", async (t) => {
  const gate = Promise.withResolvers();
  const scenario = await Scenario.start(t, ["Slow", gate.promise], calls("write_file", { path: "a.txt", content: "hi" }));
  const server = await scenario.serve();
  const { session_id: slow } = await server.call("session.new");
  const { session_id: quick } = await server.call("session.new", { select: false });
  const [selected, named] = [await server.subscribe(), await server.subscribe(`?session_id=${quick}`)];
  await server.call("prompt.send", { text: "One" });
  await until(() => selected.said());

  await server.call("permission.set", { session_id: quick, mode: "read-only" });
  await server.call("prompt.send", { session_id: quick, text: "Two" });
  const { rpc_id } = await named.next("approval.requested");
  await assert.rejects(server.call("approval.respond", { rpc_id, decision: "allow" }), { code: "not-pending" });
  await server.call("approval.respond", { session_id: quick, rpc_id, decision: "allow" });
  await named.next("prompt.settled");
  assert.deepEqual([selected.said(), named.said(), scenario.read("a.txt")], ["Slow", "Done.", "hi"]);
  const { session_id, active_run } = await server.call("session.info");
  assert.deepEqual([session_id, Boolean(active_run)], [slow, true]);
  gate.resolve();
  assert.equal((await selected.next("prompt.settled")).outcome.type, "completed");

  await assert.rejects(server.call("session.info", { session_id: "no-such" }), { code: "not-found" });
  assert.equal(await status(server, "/api/events?session_id=no-such", server.headers, "GET"), 404);
});

test("a fork and a switch during a run make one copy and end nothing, and a refused fork makes none", async (t) => {
  const gate = Promise.withResolvers();
  const server = await (await Scenario.start(t, "First.", ["Slow", gate.promise])).serve();
  const { session_id: id } = await server.call("session.info");
  const stream = await server.subscribe(`?session_id=${id}`);
  await server.call("prompt.send", { text: "One" }).then(() => stream.next("prompt.settled"));
  await server.call("prompt.send", { text: "Two" });
  await assert.rejects(server.call("session.fork", { id, turn: 9 }));
  await server.call("session.switch", await server.call("session.fork", { id }));
  assert.equal((await server.call("session.list")).sessions.length, 2);
  gate.resolve();
  assert.equal((await stream.next("prompt.settled")).outcome.type, "completed");
});

test("an approval outwaits a long absence, and nobody is quoted who did not answer", async (t) => {
  const scenario = await Scenario.start(t, calls("write_file", { path: "a.txt", content: "hi" }));
  const server = await scenario.serve(["--mode", "read-only"]);
  await server.call("prompt.send", { text: "Write it" });
  await sleep(50_000);
  assert.equal(scenario.requests.length, 1);
  await (await server.subscribe()).next("approval.requested");
  await server.stop();

  const next = await scenario.serve(["--continue"]);
  await next.call("prompt.send", { text: "Go on" });
  await until(() => scenario.requests.length === 2);
  assert.doesNotMatch(JSON.stringify(scenario.requests[1].messages), /user denied/i);
});
