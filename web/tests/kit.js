// The real binary in a project of its own, with a scripted model on loopback.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const BINARY = resolve(process.env.CLAT ?? join(import.meta.dirname, "../../target/debug/clat"));
// A test would otherwise wait for ever on a server that never started.
accessSync(BINARY);
export const PNG = Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==", "base64");

let callCount = 0;

/** A reply is a list of parts: text, a tool call, or a promise to wait for. `{status, message}` is a refusal. */
export function calls(name, given) {
  return { tool_calls: [{ index: 0, id: `call-${callCount++}`, type: "function", function: { name, arguments: JSON.stringify(given) } }] };
}

export async function until(look) {
  for (const end = Date.now() + 30_000; Date.now() < end; await sleep(10)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`it never held: ${look}`);
}

/** What one side has said in a request to the model. */
export function said(request, role) {
  return request.messages.filter((message) => message.role === role).map(({ content }) => content);
}

export class Scenario {
  root = mkdtempSync(join(tmpdir(), "clat-web-"));
  replies = [];
  /** For sessions that run at once: gives the reply to a request, once `replies` are used up. */
  rule = () => "Done.";
  requests = [];
  /** The headers of the latest of those. */
  headers = {};
  binary = BINARY;
  title = "A title";
  /** Ends every reply, in place of the usual reason. */
  finishReason;
  #children = [];
  #model = createServer((request, response) => this.#answer(request, response).catch(() => response.destroy()));

  static async start(test, ...replies) {
    const scenario = new Scenario();
    scenario.replies = replies;
    ["project", "home"].forEach((folder) => mkdirSync(join(scenario.root, folder)));
    await once(scenario.#model.listen(0, "127.0.0.1"), "listening");
    test?.after(() => scenario.close());
    return scenario;
  }

  path(name) {
    return join(this.root, "project", name);
  }

  read(name) {
    return readFileSync(this.path(name), "utf8");
  }

  write(name, contents) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), contents);
  }

  /** Makes a folder a git repository with all that it has in one commit. */
  commit(folder = ".") {
    const script = "git init -qb main; git add .; git -c user.name=T -c user.email=t@example.invalid commit -qm Start";
    execFileSync("sh", ["-ec", script], { cwd: this.path(folder) });
  }

  get modelUrl() {
    return `http://127.0.0.1:${this.#model.address().port}/v1`;
  }

  /** Returns what it has printed, once it has succeeded. */
  async run(...words) {
    const child = this.spawn(words);
    const [printed, [code]] = await Promise.all([text(child.stdout), child.ended]);
    if (code !== 0) throw new Error(`${words.join(" ")}: ${child.said}`);
    return printed.trim();
  }

  spawn(words, variables = {}, program = BINARY) {
    const env = {
      PATH: process.env.PATH,
      HOME: this.path("../home"),
      CLAT_HOME: this.path("../storage"),
      CLAT_BASE_URL: this.modelUrl,
      CLAT_MODEL: "scripted",
      ...variables,
    };
    const child = spawn(program, words, { cwd: this.path("."), env });
    child.said = "";
    child.stderr.on("data", (words) => (child.said += words));
    child.ended = once(child, "close");
    this.#children.push(child);
    return child;
  }

  async serve(words = [], variables = {}) {
    const child = this.spawn(["serve", "--trust", ...(words.includes("--port") ? [] : ["--port", "0"]), ...words], variables);
    const { value: url } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
    if (!url) throw new Error(await child.ended.then(() => child.said));
    return new Server(child, url, words.includes("--token") ? words[words.indexOf("--token") + 1] : this.read("../storage/web-token").trim());
  }

  async close() {
    this.#children.forEach((child) => child.kill());
    await Promise.all(this.#children.map((child) => child.ended));
    this.#model.close().closeAllConnections();
    rmSync(this.root, { recursive: true, force: true });
  }

  async #answer(request, response) {
    if (request.method !== "POST") return response.writeHead(404).end();
    const body = await json(request);
    const isAside = !body.tools || body.tool_choice === "none";
    const aside = () => [JSON.stringify(body).includes("Write a title") ? this.title : "A summary of the work so far."];
    if (!isAside) this.requests.push(body);
    if (!isAside) this.headers = request.headers;
    const parts = [isAside ? aside() : (this.replies.shift() ?? this.rule(body))].flat();
    if (parts[0]?.status) return response.writeHead(parts[0].status).end(JSON.stringify({ error: { message: parts[0].message } }));
    const send = (data) => response.write(`data: ${JSON.stringify(data)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const part of parts) {
      if (part instanceof Promise || part instanceof Function) await (part instanceof Function ? part() : part);
      else send({ choices: [{ index: 0, delta: typeof part === "string" ? { content: part } : part }] });
    }
    const usage = { prompt_tokens: Math.ceil(request.headers["content-length"] / 4) || 2000, completion_tokens: 20 };
    send({ choices: [{ index: 0, delta: {}, finish_reason: this.finishReason ?? (parts.some((part) => part.tool_calls) ? "tool_calls" : "stop") }], usage });
    response.end("data: [DONE]\n\n");
  }
}

class Server {
  constructor(child, url, token) {
    Object.assign(this, { child, url, token, headers: { authorization: `Bearer ${token}` } });
  }

  async post(path, body) {
    return (await fetch(`${this.url}/api/${path}`, { method: "POST", headers: this.headers, body })).json();
  }

  async call(method, parameters = {}) {
    const answer = await this.post(method, JSON.stringify(parameters));
    if (!answer.ok) throw Object.assign(new Error(answer.error.message), answer.error);
    return answer.value;
  }

  /** Starts a session that no tab shows, and resolves to its id. */
  async begin(text, { mode, ...place } = {}) {
    const { session_id } = await this.call("session.new", { select: false, ...place });
    if (mode) await this.call("permission.set", { session_id, mode });
    await this.call("prompt.send", { session_id, text });
    return session_id;
  }

  settled(session_id) {
    return until(async () => !(await this.call("session.info", { session_id })).active_run);
  }

  async subscribe(query = "") {
    const abort = new AbortController();
    const response = await fetch(`${this.url}/api/events${query}`, { headers: this.headers, signal: abort.signal });
    const stream = new Subscription(() => abort.abort());
    stream.read(response.body).catch(() => {});
    await stream.next("subscribed");
    return stream;
  }

  async stop() {
    this.child.kill("SIGINT");
    return (await this.child.ended)[0];
  }
}

class Subscription {
  frames = [];
  #taken = 0;

  constructor(close) {
    this.close = close;
  }

  async read(body) {
    let rest = "";
    for await (const text of body.pipeThrough(new TextDecoderStream())) {
      const frames = (rest + text).split("\n\n");
      rest = frames.pop();
      for (const [name, data] of frames.map((frame) => frame.split("\n"))) {
        if (data) this.frames.push({ name: name.slice("event: ".length), ...JSON.parse(data.slice("data: ".length)) });
      }
    }
  }

  /** The body of the next control frame that has this name. */
  async next(name) {
    this.#taken = await until(() => this.frames.findIndex((frame, index) => index >= this.#taken && frame.name === name) + 1);
    return this.frames[this.#taken - 1].ctl;
  }

  events(type) {
    return this.frames.filter((frame) => frame.event?.type === type).map((frame) => frame.event);
  }

  /** All that the model has said, in the history and since. */
  said() {
    const text = ({ replay, event }) => (replay?.type === "assistant_message" ? replay.text : event?.event?.type === "text_delta" ? event.event.delta : "");
    return this.frames.map(text).join("");
  }
}
