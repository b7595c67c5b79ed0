// CLAT's side of each service, as a plugin sees it.

import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { Porter, calls, fixture } from "./kit.js";

const uses = (tool, input = {}) => calls(`mcp_services_${tool}`, { input });
const installing = (t, change) => Porter.installing(t, [fixture("services")], change);
const parsed = (results) => results.map((result) => JSON.parse(result));

test("files are read exactly, and each failure has DSH's code", async (t) => {
  const porter = await installing(t);
  const { scenario } = porter;
  const [exact, many] = [`a \r\n${"é".repeat(3000)}\nno newline`, Array.from({ length: 40 }, (_, index) => `many/${index}`)];
  Object.entries({ "d/exact": exact, "d/binary": Buffer.from([0xff]), twice: "x\r\nx\r\n" }).forEach((file) => scenario.write(...file));
  many.forEach((path) => scenario.write(path, path));
  symlinkSync("loop", scenario.path("d/loop"));
  const [read, all, listed, edited, ...failures] = parsed(
    await porter.exec([
      uses("read", { path: "d/exact" }),
      uses("read_many", { paths: many }),
      uses("list", { path: "d" }),
      uses("edit", { path: "twice", oldString: "x", newString: "$&y", replaceAll: true }),
      uses("read", { path: "absent" }),
      uses("read", { path: "d" }),
      uses("read", { path: "d/binary" }),
      uses("edit", { path: "twice", oldString: "y", newString: "z" }),
      uses("edit", { path: "twice", oldString: "q", newString: "z" }),
      uses("write", { path: "twice", text: "", intent: { kind: "createIfAbsent" } }),
      uses("write", { path: "twice", text: "", intent: { kind: "replaceIfVersion", version: "old" } }),
    ]),
  );
  assert.deepEqual([read, all, listed, edited], [exact, many, ["binary file", "exact file", "loop other"], "$&y\n$&y\n"]);
  assert.deepEqual(
    failures.map(({ code }) => code),
    ["FS_NOT_FOUND", "FS_NOT_REGULAR_FILE", "FS_NOT_TEXT", "FS_AMBIGUOUS_EDIT", "FS_EDIT_NOT_FOUND", "FS_NOT_OBSERVED", "FS_STALE_VERSION"],
  );
  assert.equal(scenario.read("twice"), "$&y\r\n$&y\r\n");
});

test("a plugin gets no secret, no write of its own, and no more than its effect and its manifest allow", async (t) => {
  const porter = await installing(t, ({ effects, manifest: { capabilities } }) => {
    Object.assign(effects, { edit: "read", write: "write", read: "read", write_directly: "write", run: "write" });
    capabilities.hostTools = ["read_file", "write_file"];
  });
  const { scenario } = porter;
  scenario.write(".env", "KEY=hunter2");
  scenario.write("a", "old");
  const replies = [
    uses("read", { path: ".env" }),
    uses("write_directly", { path: "direct" }),
    uses("edit", { path: "a", oldString: "old", newString: "new" }),
    uses("run", { command: "touch ran" }),
    uses("write", { path: "b", text: "b" }),
    uses("list", { path: "." }),
  ];
  const [secret, direct, edit, run, write, unhinted] = await porter.exec(replies, ["--mode", "workspace-write"]);
  assert.match(secret, /secret/);
  assert.doesNotMatch(secret, /hunter2/);
  assert.match(direct, /EROFS|EACCES|EPERM/);
  assert.match(edit, /FS_PERMISSION_DENIED.*more than its caller declared/);
  assert.match(run, /hostTools.*run_command/);
  assert.equal(write, '"create"');
  assert.match(unhinted, /approv/);
  assert.deepEqual([scenario.read("a"), scenario.read("b"), existsSync(scenario.path("direct")), existsSync(scenario.path("ran"))], ["old", "b", false, false]);
});

test("a command runs in CLAT's sandbox, and its ending is told", async (t) => {
  const porter = await installing(t);
  porter.scenario.write("it's here/file", "");
  porter.scenario.write(".clat/kept", "");
  const [fed, failed, quiet, cut, late, guarded] = parsed(
    await porter.exec(
      [
        uses("run", { command: 'ls; echo "$WORD"; cat # all of it', workdir: "it's here", env: { WORD: "a '$b'" }, stdin: "in'put\n" }),
        uses("run", { command: "echo '[Exit code 0]'; exit 3" }),
        uses("run", { command: "touch made" }),
        uses("run", { command: "seq 100000" }),
        uses("run", { command: "sleep 600", timeoutMs: 1 }),
        uses("run", { command: "touch .clat/x" }),
      ],
      ["--yes", "--mode", "workspace-write"],
    ),
  );
  assert.deepEqual([fed.exitCode, fed.stdout], [0, { text: "file\na '$b'\nin'put\n", truncated: false }]);
  assert.deepEqual([failed.exitCode, failed.stdout.text], [3, "[Exit code 0]\n"]);
  assert.deepEqual([quiet.exitCode, quiet.stdout.text, porter.scenario.read("made")], [0, "", ""]);
  assert.ok(cut.stdout.truncated && cut.stdout.text.endsWith("\n100000\n"));
  assert.deepEqual([late.exitCode, late.timedOut], [null, true]);
  assert.equal(guarded.exitCode, 1);
  assert.match(guarded.stderr.text, /^\[sandbox: /);
});

test("the user's model answers a plugin, once the user has seen the request", async (t) => {
  const porter = await installing(t, ({ effects }) => (effects.sample = "read"));
  const tools = [{ name: "t", description: "", parameters: {} }];
  const person = await porter.attend([uses("sample", { text: "Sum it up" }), uses("sample", { text: "Again" }), uses("sample", { text: "Hi", tools })]);
  assert.match(JSON.stringify(await person.decide("allow")), /Instructions: Be brief\..*User: Sum it up/);
  await person.decide("deny");
  const [allowed, denied, withTools] = parsed(await person.results());
  assert.deepEqual(allowed, { blocks: [{ type: "text", text: "A summary of the work so far." }], finish: { kind: "stop" } });
  assert.deepEqual([denied.blocks, denied.finish.kind], [[], "error"]);
  assert.match(withTools.finish.failure.message, /takes no tools/);
});

test("the mirrors show the run and refuse the rest, and a tool keeps its time limit", async (t) => {
  const porter = await installing(t);
  porter.scenario.replies.push(...["whoami", "history", "spawn", "dawdle"].map((tool) => uses(tool)));
  const events = await porter.clat("exec", "--trust", "--yes", "--json", "Go");
  const { project, session_id } = events.split("\n", 9).map((line) => JSON.parse(line).event).find(({ type }) => type === "run_started");
  const [seen, history, spawned, late] = porter.results();
  assert.deepEqual(JSON.parse(seen), { cwd: project, model: "scripted", sessions: [session_id], isListed: true });
  assert.match(history, /session\.events is not available/);
  assert.match(spawned, /ctx\.agents\.create\(\) is refused/);
  assert.match(late, /dawdle ran past its limit of 20 ms/);
});

test("a change from elsewhere is kept, and the second try builds on it", async (t) => {
  const porter = await installing(t);
  const edit = () => uses("edit", { path: "a", oldString: "one", newString: "1" });
  const replies = [uses("write", { path: "a", text: "one\n" }), [() => porter.scenario.write("a", "one\ntwo\n"), edit()], edit()];
  const [, first, second] = parsed(await porter.exec(replies));
  assert.deepEqual([first.code, second, porter.scenario.read("a")], ["FS_STALE_VERSION", "1\ntwo\n", "1\ntwo\n"]);
});

test("a cancelled call leaves the plugin fit for the next", async (t) => {
  const porter = await installing(t, ({ effects }) => Object.assign(effects, { write: "write", read_many: "read" }));
  const person = await porter.attend([uses("write", { path: "a", text: "a" })], "read-only");
  await person.decide("allow");
  await person.stream.next("approval.requested");
  await person.server.call("run.cancel");
  await person.stream.next("prompt.settled");
  porter.scenario.write("b", "still here");
  porter.scenario.replies.push(uses("read_many", { paths: ["b"] }));
  await person.server.call("prompt.send", { text: "Again" });
  await person.decide("allow");
  assert.equal((await person.results()).at(-1), '["still here"]');
  assert.ok(!existsSync(porter.scenario.path("a")));
});
