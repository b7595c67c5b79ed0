// The official SDK plays the editor.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import * as acp from "@agentclientprotocol/sdk";

import { PNG, Scenario, calls, until } from "./kit.js";

const { agent, client } = acp.methods;

/** `choose` gives the kind of option to pick for each permission request. */
async function asEditor(scenario, choose, work, flags = ["--trust"]) {
  const [child, updates, questions] = [scenario.spawn(["acp", ...flags]), [], []];
  const editor = acp
    .client({ name: "test" })
    .onNotification(client.session.update, ({ params }) => void updates.push(params.update))
    .onRequest(client.session.requestPermission, async ({ params }) => {
      questions.push(params);
      const kind = await choose(params);
      return { outcome: { outcome: "selected", optionId: params.options.find((option) => option.kind === kind).optionId } };
    });
  await editor.connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)), async (peer) => {
    await peer.request(agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
    const of = (kind) => updates.filter((update) => update.sessionUpdate === kind);
    await work({
      peer,
      of,
      questions,
      said: (who) => of(`${who}_message_chunk`).map((update) => update.content.text ?? "").join(""),
      open: async (mcpServers = []) => (await peer.request(agent.session.new, { cwd: scenario.path("."), mcpServers })).sessionId,
      prompt: async (sessionId, text, ...more) => (await peer.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }, ...more] })).stopReason,
    });
  });
  child.stdin.end();
  assert.deepEqual(await child.ended, [0, null], child.said);
}

test("a turn with an approval, a cancelled one, and the session again in a new process", async (t) => {
  const scenario = await Scenario.start(
    t,
    calls("todo_write", { todos: [{ content: "Write it", status: "in_progress" }] }),
    calls("write_file", { path: "a.txt", content: "hi\n" }),
    ["Writ", "ten."],
    ["Hmm", new Promise(() => {})],
  );
  let sessionId;
  await asEditor(scenario, () => "allow_once", async ({ peer, of, questions, said, open, prompt }) => {
    sessionId = await open();
    await peer.request(agent.session.setMode, { sessionId, modeId: "read-only" });
    assert.equal(await prompt(sessionId, "Write a.txt", { type: "image", mimeType: "image/png", data: PNG.toString("base64") }), "end_turn");
    assert.equal(said("agent"), "Written.");
    assert.equal(scenario.read("a.txt"), "hi\n");
    assert.match(JSON.stringify(scenario.requests[0].messages), /data:image\/png/);
    const diff = questions[0].toolCall.content.find((part) => part.type === "diff");
    assert.deepEqual([questions.length, diff.path, diff.newText], [1, scenario.path("a.txt"), "hi\n"]);
    assert.equal(of("tool_call_update").at(-1).status, "completed");
    assert.equal(of("plan").at(-1).entries[0].content, "Write it");
    assert.ok(of("available_commands_update")[0].availableCommands.some(({ name }) => name === "context"));

    const cancelled = prompt(sessionId, "Think");
    await until(() => said("agent").endsWith("Hmm"));
    await peer.notify(agent.session.cancel, { sessionId });
    assert.equal(await cancelled, "cancelled");
  });
  await asEditor(scenario, assert.fail, async ({ peer, of, said, prompt }) => {
    assert.ok((await peer.request(agent.session.list, {})).sessions.some((session) => session.sessionId === sessionId));
    await peer.request(agent.session.load, { sessionId, cwd: scenario.path("."), mcpServers: [] });
    await until(() => said("user") === "Write a.txtThink");
    assert.match(said("agent"), /^Written\./);
    assert.ok(of("tool_call").length > 0);
    assert.equal(await prompt(sessionId, "/context"), "end_turn");
    assert.equal(await prompt(sessionId, "Again"), "end_turn");
    assert.match(JSON.stringify(scenario.requests.at(-1).messages), /Write a\.txt/);
  });
});

test("a link to a file with a space in its name attaches it", async (t) => {
  const scenario = await Scenario.start(t);
  scenario.write("the plan.md", "Feed the owls");
  await asEditor(scenario, assert.fail, async ({ open, prompt }) => {
    await prompt(await open(), "Read ", { type: "resource_link", name: "the plan.md", uri: pathToFileURL(scenario.path("the plan.md")).href });
    assert.match(JSON.stringify(scenario.requests[0].messages), /Feed the owls/);
  });
});

test("a denial and a cancel at the question both leave the file alone", async (t) => {
  const write = () => calls("write_file", { path: "a.txt", content: "hi" });
  const scenario = await Scenario.start(t, write(), "As you wish.", write());
  const answers = ["reject_once", new Promise(() => {})];
  await asEditor(scenario, () => answers.shift(), async ({ peer, questions, open, prompt }) => {
    const sessionId = await open();
    await peer.request(agent.session.setMode, { sessionId, modeId: "read-only" });
    assert.equal(await prompt(sessionId, "Write"), "end_turn");
    const second = prompt(sessionId, "Write after all");
    await until(() => questions.length === 2);
    await peer.notify(agent.session.cancel, { sessionId });
    assert.equal(await second, "cancelled");
  });
  assert.ok(!existsSync(scenario.path("a.txt")));
});

test("a project is trusted by a person, and the editor's MCP server is offered", async (t) => {
  const scenario = await Scenario.start(t);
  const server = { name: "own", command: "/usr/bin/python3", args: [join(import.meta.dirname, "../../tests/kit/mcp_server.py")], env: [] };
  const answers = ["reject_once", "allow_always"];
  const work = async ({ open, prompt }) => {
    const sessionId = await open([server]);
    await prompt(sessionId, "Hi").catch(() => {});
    assert.equal(scenario.requests.length, 0);
    assert.equal(await prompt(sessionId, "Hi"), "end_turn");
    assert.ok(scenario.requests[0].tools.some((tool) => tool.function.name.startsWith("mcp_own_")));
  };
  await asEditor(scenario, () => answers.shift(), work, []);
});

test("a cancel ends a command's form, a wrong command is refused, and a thread is loaded as it was before /new", async (t) => {
  const scenario = await Scenario.start(t, "First.", "Second.");
  await asEditor(scenario, () => new Promise(() => {}), async ({ peer, questions, said, open, prompt }) => {
    const sessionId = await open();
    const asking = prompt(sessionId, "/model add");
    await until(() => questions.length);
    await peer.notify(agent.session.cancel, { sessionId });
    assert.equal(await asking, "cancelled");
    await assert.rejects(prompt(sessionId, "/nonsense"), /there is no command/);
    for (const text of ["One", "/new", "Two"]) await prompt(sessionId, text);
    await peer.request(agent.session.load, { sessionId, cwd: scenario.path("."), mcpServers: [] });
    assert.equal(await until(() => said("user")), "One");
  });
});

test("another process's session asks what waits, ends no turn with its own run, and is loaded again once that process has gone", async (t) => {
  const scenario = await Scenario.start(t, calls("write_file", { path: "a.txt", content: "hi" }), "Written.", "Mine.");
  const server = await scenario.serve();
  const sessionId = await server.begin("Write it", { mode: "read-only" });
  await (await server.subscribe(`?session_id=${sessionId}`)).next("approval.requested");
  const approval = Promise.withResolvers();
  const answers = [approval.promise, new Promise(() => {})];
  await asEditor(scenario, () => answers.shift(), async ({ peer, of, questions, said, prompt }) => {
    const load = () => peer.request(agent.session.load, { sessionId, cwd: scenario.path("."), mcpServers: [] });
    await load();
    const { toolCall } = await until(() => questions[0]);
    assert.equal(toolCall.toolCallId, of("tool_call")[0].toolCallId);

    const asking = prompt(sessionId, "/model add");
    await until(() => questions[1]);
    approval.resolve("allow_once");
    await server.settled(sessionId);
    await peer.notify(agent.session.cancel, { sessionId });
    await asking;
    assert.equal(await prompt(sessionId, "Go on"), "end_turn");
    assert.match(said("agent"), /Written\..*Mine\./s);

    server.child.kill("SIGKILL");
    await server.child.ended;
    await load();
    assert.equal(await prompt(sessionId, "Again"), "end_turn");
  });
});

test("a refusal ends the turn as one, with its reason", async (t) => {
  const scenario = await Scenario.start(t, [{ refusal: "I cannot help with that." }, calls("write_file", { path: "a.txt", content: "hi" })]);
  await asEditor(scenario, () => "allow_once", async ({ open, prompt, said }) => {
    const id = await open();
    assert.equal(await prompt(id, "Do it"), "refusal");
    assert.match(said("agent"), /The model refused: I cannot help with that/);
    assert.equal(await prompt(id, "Something else"), "end_turn");
  });
  assert.ok(!existsSync(scenario.path("a.txt")));
});

test("the editor's pickers choose the mode and the model", async (t) => {
  const scenario = await Scenario.start(t);
  await scenario.run("model", "add", "other", "--base-url", scenario.modelUrl, "--model", "another-model");
  await asEditor(scenario, assert.fail, async ({ peer, prompt }) => {
    const { sessionId, configOptions } = await peer.request(agent.session.new, { cwd: scenario.path("."), mcpServers: [] });
    const models = configOptions.find(({ category }) => category === "model");
    assert.ok(models.options.some(({ value }) => value === "other"));
    const choose = (configId, value) => peer.request(agent.session.setConfigOption, { sessionId, configId, value });
    await choose("mode", "read-only");
    const chosen = await choose("model", "other");
    assert.deepEqual(chosen.configOptions.map(({ currentValue }) => currentValue), ["read-only", "other"]);
    await assert.rejects(choose("model", "missing"));
    assert.equal(await prompt(sessionId, "Hello"), "end_turn");
    assert.equal(scenario.requests.at(-1).model, "another-model");
  });
});

test("a turn that ends early says why", async (t) => {
  const scenario = await Scenario.start(t);
  await asEditor(scenario, assert.fail, async ({ open, prompt }) => {
    for (const [finish, reason] of [["length", "max_tokens"], ["content_filter", "refusal"]]) {
      scenario.finishReason = finish;
      assert.equal(await prompt(await open(), "Hello"), reason);
    }
    scenario.finishReason = undefined;
    scenario.rule = () => calls("list_files", {});
    assert.equal(await prompt(await open(), "Go round and round"), "max_turn_requests");
  });
});
