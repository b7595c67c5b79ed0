// DSH's own plugins, unchanged, from `inspect` to a model's call.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Porter, calls, fixture } from "./kit.js";

const EDITOR = "@deepseek-ai/dsh-tool-str-replace-editor";
const edits = (given) => calls("mcp_str_replace_editor_str_replace_editor", given);

async function ported(t, words, { offers, tests }) {
  const porter = await Porter.start(t);
  assert.match(porter.succeeds("inspect", ...words), offers);
  porter.succeeds("port", ...words);
  porter.edit((port) => (port.tests = tests));
  assert.match(porter.succeeds("test"), /^ok +1: /m);
  await porter.install();
  return porter;
}

test("dsh-tool-str-replace-editor views and changes files", async (t) => {
  const porter = await ported(t, [EDITOR], {
    offers: /Tools: str_replace_editor\n.*hostTools \(read_file, write_file\)/,
    tests: [{ tool: "str_replace_editor", files: { "a/b.txt": "hi" }, arguments: { command: "view", path: "${project}/a/b.txt" }, expect: "1  hi" }],
  });
  const { scenario } = porter;
  const long = "x".repeat(3000);
  scenario.write("a.txt", `\ufeffone\r\n${long}\r\ntwo`);
  const [file, folder, replaced, created, inserted] = await porter.exec([
    edits({ command: "view", path: scenario.path("a.txt") }),
    edits({ command: "view", path: scenario.path(".") }),
    edits({ command: "str_replace", path: scenario.path("a.txt"), old_str: "two", new_str: "2" }),
    edits({ command: "create", path: scenario.path("new/b.txt"), file_text: "b\n" }),
    edits({ command: "insert", path: scenario.path("new/b.txt"), insert_line: 0, new_str: "a" }),
  ]);
  assert.match(file, /1 {2}one/);
  assert.match(folder, /^f\t.*\/a\.txt$/m);
  assert.match(replaced + created + inserted, /edited successfully.*created successfully.*edited successfully/s);
  assert.equal(scenario.read("a.txt"), `\ufeffone\r\n${long}\r\n2`);
  assert.equal(scenario.read("new/b.txt"), "a\nb\n");
});

test("a write that is denied stays denied, though its tool was allowed", async (t) => {
  const porter = await Porter.installing(t, [EDITOR]);
  const { scenario } = porter;
  const create = (name) => edits({ command: "create", path: scenario.path(name), file_text: "hi" });
  const person = await porter.attend([create("denied.txt"), create("allowed.txt"), create("../home/outside.txt")], "read-only");
  assert.equal((await person.decide("allow")).effect, "destructive");
  assert.equal((await person.decide("deny")).tool, "write_file");
  for (let left = 3; left > 0; left -= 1) await person.decide("allow");
  const [denied, , outside] = await person.results();
  assert.match(denied, /denied/i);
  assert.match(outside, /outside/);
  assert.deepEqual(["denied.txt", "allowed.txt", "../home/outside.txt"].map((name) => existsSync(scenario.path(name))), [false, true, false]);
});

test("dsh-tool-ask-user puts its questions to a person", async (t) => {
  const porter = await ported(t, ["@deepseek-ai/dsh-tool-ask-user"], {
    offers: /Tools: ask_user_question\n.*elicitation/,
    tests: [{ tool: "ask_user_question", arguments: { questions: [{ id: "a", question: "Why?" }] }, fails: true, expect: "Nobody answered" }],
  });
  const asks = (...questions) => calls("mcp_ask_user_ask_user_question", { questions });
  const options = [{ label: "Red, dark", description: "Like wine" }, { label: "Green" }, { label: "Blue" }];
  const nine = Array.from({ length: 9 }, (_, index) => ({ id: `q${index}`, question: `Number ${index}?`, options }));
  const person = await porter.attend([
    asks({ id: "name", question: "Name?" }, { id: "one", question: "Colour?", options }, { id: "some", question: "Colours?", options, multi_select: true }),
    asks(...nine),
  ]);
  await person.decide("allow");
  assert.match((await person.answer({ kind: "values", value: ["Ada", "2", "", "1, Blue", "and pink"] })).text, /Colour\?\n1\. Red, dark: Like wine/);
  await person.decide("allow");
  await person.answer({ kind: "values", value: Array(16).fill("") });
  assert.match((await person.answer({ kind: "declined" })).text, /^Number 8\?/);
  const [answered, declined] = await person.results();
  assert.deepEqual(JSON.parse(answered).answers, [
    { id: "name", selected: [], custom: "Ada" },
    { id: "one", selected: ["Green"] },
    { id: "some", selected: ["Red, dark", "Blue"], custom: "and pink" },
  ]);
  assert.match(declined, /The user declined/);
});

test("dsh-tool-web searches with a provider, and its section reaches the model", async (t) => {
  const porter = await ported(t, ["@deepseek-ai/dsh-tool-web", fixture("library"), "--config", '{"dsh-tool-web": {"fetch": false}}'], {
    offers: /Tools: web_search\nPrompt sections: tool:web_search\nSearch providers: shelf/,
    tests: [{ tool: "web_search", arguments: { queries: ["owls"] }, expect: "All about owls" }],
  });
  const [found] = await porter.exec([calls("mcp_web_web_search", { queries: ["bats"] })]);
  assert.match(found, /All about bats.*https:\/\/library\.example\/1/);
  assert.match(porter.instructions(), /Use the web_search tool.*Call web_search as mcp_web_web_search\./s);
});

test("dsh-tool-todo is told that it may not change the session", async (t) => {
  const todos = [{ content: "Port it", status: "pending" }];
  const words = ["@deepseek-ai/dsh-tool-todo", "--id", "dsh-todo", "--config", '{"dsh-tool-todo": {"allowParallelInProgress": true}}'];
  const porter = await Porter.installing(t, words, (port) => port.tests.push({ tool: "todo_write", arguments: { todos }, expect: "Updated" }));
  const refusal = /session\.append\(\) is refused: in CLAT, sessions and agents are read-only/;
  assert.match(porter.fails("test"), refusal);
  assert.match((await porter.exec([calls("mcp_dsh_todo_todo_write", { todos })]))[0], refusal);
});
