// Every field that a client has been shown, with its type. Fields may be added, and none may go.
// `SURFACE_UPDATE=1` adds the new ones to surface.txt.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { PNG, Scenario, calls, until } from "./kit.js";

const FILE = join(import.meta.dirname, "surface.txt");
/** What is in these belongs to a tool, a plugin or a vendor. */
const OPAQUE = /\.(arguments|facts|presets\[\])$/;

function* fields(path, value) {
  if (Array.isArray(value)) for (const item of value) yield* fields(`${path}[]`, item);
  else if (value && typeof value === "object" && !OPAQUE.test(path)) {
    const tag = value.type ?? value.kind;
    for (const [key, inner] of Object.entries(value)) yield* fields(`${path}${tag ? `<${tag}>` : ""}.${key}`, inner);
  } else if (value !== null) yield `${path}: ${typeof value}`;
}

test("the events and the methods' results keep their fields", async (t) => {
  const scenario = await Scenario.start(
    t,
    [{ reasoning_content: "Hm." }, calls("todo_write", { todos: [{ content: "Write", status: "pending" }] })],
    calls("write_file", { path: "a.txt", content: "hi\n" }),
    calls("run_command", { command: "echo hi", paths: ["."] }),
    calls("run_command", { command: "echo hi", network: true }),
    calls("run_command", { command: "curl -s second.test" }),
    calls("run_command", { command: "echo hi", paths: ["/var/opt"] }),
    calls("ask_user", { question: "Which?", options: [{ label: "A", description: "The first" }, { label: "B" }] }),
    "Done. ".repeat(300),
    ["Thinking", new Promise(() => {})],
    calls("run_command", { command: "echo side > a.txt; echo side > b.txt", paths: ["."] }),
  );
  const server = await scenario.serve();
  const [stream, seen] = [await server.subscribe(), new Set()];
  const note = (path, value) => [...fields(path, value)].forEach((field) => seen.add(field));
  const call = async (method, parameters) => {
    const value = await server.call(method, parameters);
    note(method, value);
    return value;
  };

  await call("permission.set", { mode: "read-only" });
  const { draft_scope_id } = await call("draft.open", { client_draft_id: "d" });
  const uploaded = await server.post(`drafts/${draft_scope_id}/images?name=a.png`, PNG);
  note("upload", uploaded);
  await call("prompt.send", { text: "Go", client_message_id: "m", draft_scope_id, attachments: [uploaded.value.upload_id] });
  const { rpc_id } = await stream.next("approval.requested");
  await call("session.overview");
  await call("steer.send", { text: "Briefly", client_message_id: "s" });
  await call("approval.respond", { rpc_id, decision: "allow" });
  const respond = async (answer) => call("approval.respond", { rpc_id: (await stream.next("approval.requested")).rpc_id, ...answer });
  await respond({ decision: "allow_in_mode", mode: "workspace-write" });
  for (let count = 0; count < 3; count++) await respond({ decision: "deny" });
  await call("question.respond", { rpc_id: (await until(() => stream.events("form_requested")[0])).form.id, answer: { kind: "selected", value: "A" } });
  await stream.next("prompt.settled");
  await call("prompt.send", { text: "More" });
  await until(() => stream.said().endsWith("Thinking"));
  await call("run.cancel");
  await stream.next("prompt.settled");
  await call("session.compact");
  await until(() => stream.events("compaction_finished")[0]);

  const { session_id: id } = await call("session.info");
  await call("session.rename", { id, title: "Named" });
  const copy = await call("session.fork", { id });
  await call("session.list", { query: "More" });
  await call("session.delete", copy);
  await call("review.diff", { paths: ["a.txt"] });
  await call("review.prompt", { comments: [{ path: "a.txt", line: 1, side: "new", code: "hi", text: "Why?" }] });
  await call("command.run", { command: "/perm" });
  await call("markup.render", { items: [{ text: "Hi\n\nthere", growing: true }] });
  await call("model.profile.save", { name: "p", profile: { base_url: "http://127.0.0.1:1/v1", model: "m" } });
  await call("model.overrides.set", { field: "temperature", state: "set", value: 1 });
  for (const method of ["model.settings.get", "plugin.list", "project.list", "project.paths", "rule.list", "session.changes", "session.history", "session.list", "wechat.binding.status"]) await call(method);
  (await call("workbench.info")).methods.forEach((method) => seen.add(`method ${method}`));
  // A merge that lands one file of two has changed the session, and has failed.
  scenario.commit();
  await server.settled(await server.begin("Write two", { worktree: "side", mode: "workspace-write" }));
  scenario.write("a.txt", "main\n");
  await call("command.run", { command: "/worktree merge side" });
  await call("session.history");
  note("refusal", await server.post("nothing"));
  // Frames come in batches and in order, so after this one all have.
  await call("permission.set", { mode: "read-only" });
  await until(() => stream.events("mode_changed").length === 3);
  for (const { name, ...frame } of [...stream.frames, ...(await server.subscribe()).frames]) note(name, frame);

  const pinned = readFileSync(FILE, "utf8").split("\n").filter(Boolean);
  if (process.env.SURFACE_UPDATE) writeFileSync(FILE, `${[...new Set([...pinned, ...seen])].sort().join("\n")}\n`);
  assert.ok(pinned.length > 0);
  assert.deepEqual(pinned.filter((field) => !seen.has(field)), []);
});
