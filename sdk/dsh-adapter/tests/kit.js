// A porter's folder beside a scenario's project, and runs of the real binary with what was ported there.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { BINARY, Scenario } from "../../../web/tests/kit.js";

export { calls } from "../../../web/tests/kit.js";

const ADAPTER = join(import.meta.dirname, "..");

export function fixture(name) {
  return join(import.meta.dirname, "plugins", `${name}.js`);
}

export class Porter {
  static async start(test) {
    const scenario = await Scenario.start(test);
    const folder = scenario.path("../port");
    mkdirSync(folder);
    symlinkSync(join(ADAPTER, "node_modules"), join(folder, "node_modules"));
    return Object.assign(new Porter(), { scenario, folder });
  }

  /** With these plugins ported and installed. `change` may edit the port first. */
  static async installing(test, words, change) {
    const porter = await Porter.start(test);
    porter.succeeds("port", ...words);
    if (change) porter.edit(change);
    await porter.install();
    return porter;
  }

  run(...words) {
    const env = { PATH: process.env.PATH, HOME: this.scenario.path("../home"), CLAT: BINARY };
    return spawnSync(join(ADAPTER, "src/cli/main.js"), words, { cwd: this.folder, env, encoding: "utf8" });
  }

  succeeds(...words) {
    const { status, stdout, stderr } = this.run(...words);
    assert.equal(status, 0, stdout + stderr);
    return stdout;
  }

  fails(...words) {
    const { status, stdout, stderr } = this.run(...words);
    assert.notEqual(status, 0, stdout);
    return stdout + stderr;
  }

  read(name) {
    return readFileSync(join(this.folder, name), "utf8");
  }

  write(name, contents) {
    writeFileSync(join(this.folder, name), contents);
  }

  edit(change) {
    const port = JSON.parse(this.read("clat-dsh.json"));
    change(port);
    this.write("clat-dsh.json", JSON.stringify(port));
  }

  async install() {
    this.succeeds("package");
    await this.clat("plugin", "install", join(this.folder, "package"), "--accept-capabilities");
  }

  clat(...words) {
    return this.clatEndsWith(0, ...words);
  }

  async clatEndsWith(expected, ...words) {
    const child = this.scenario.spawn(words);
    child.stdin.end();
    const [said, [status]] = await Promise.all([text(child.stdout), child.ended]);
    assert.equal(status, expected, said + child.said);
    return said;
  }

  /** Has the model make these calls in turn, and returns what it was told of each. */
  async exec(replies, flags = ["--yes"]) {
    this.scenario.replies.push(...replies);
    await this.clat("exec", "--trust", ...flags, "Go");
    return this.results();
  }

  /** The same, with a person at hand. */
  async attend(replies, mode = "workspace-write") {
    this.scenario.replies.push(...replies);
    const server = await this.scenario.serve();
    await server.call("permission.set", { mode });
    const stream = await server.subscribe();
    await server.call("prompt.send", { text: "Go" });
    return {
      server,
      stream,
      async decide(decision) {
        const { rpc_id, request } = await stream.next("approval.requested");
        await server.call("approval.respond", { rpc_id, decision });
        return request;
      },
      async answer(answer) {
        let notice;
        do notice = await stream.next("notice");
        while (notice.kind !== "question_requested");
        await server.call("question.respond", { rpc_id: notice.payload.rpc_id, answer });
        return notice.payload.form;
      },
      results: () => stream.next("prompt.settled").then(() => this.results()),
    };
  }

  results() {
    return this.scenario.requests.at(-1).messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  }

  instructions() {
    return this.scenario.requests.at(-1).messages[0].content;
  }
}
