// Offers the plugins' tools and instructions as an MCP server on standard input and output.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Writable } from "node:stream";
import { CallId } from "@deepseek-ai/dsh-llm";
import { Server } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { ANNOTATIONS, UNHINTED } from "./effects.js";
import { Host } from "./host.js";
import { instructions, load } from "./load.js";
import { currentAgent } from "./services/mirrors.js";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { Effect } from "./effects.js" */
/** @import { Entry } from "./load.js" */

/**
 * @typedef {object} Options
 * @property {string} name The server's name in CLAT.
 * @property {string} version
 * @property {Record<string, Entry>} plugins By the names that errors and settings use.
 * @property {Record<string, Effect>} [effects] By tool. One that is not here is destructive.
 * @property {Record<string, Record<string, unknown>>} [settings] By plugin, laid over its `config`. The default is what CLAT passes to a package.
 */

const PROMPT = { name: "instructions", description: "What the plugins tell the model", _meta: { "clat/dshSystemPrompt": true } };

/**
 * Resolves when the client has gone and the plugins have cleaned up. From now on, whatever else is printed goes to standard error.
 * @param {Options} options
 */
export async function serve({ name, version, plugins, effects = {}, settings = JSON.parse(process.env.CLAT_PLUGIN_CONFIG || "{}") ?? {} }) {
  // A plugin's stray output or rejection must not end the conversation with CLAT.
  const write = process.stdout.write.bind(process.stdout);
  const output = new Writable({ write: (chunk, _, done) => write(chunk, done) });
  process.stdout.write = process.stderr.write.bind(process.stderr);
  process.on("unhandledRejection", (reason) => console.error(reason));
  const hints = new Map(Object.entries(effects));
  for (const [tool, effect] of hints) {
    if (!Object.hasOwn(ANNOTATIONS, effect)) throw new Error(`The effect of ${tool} is "${effect}". Use one of ${Object.keys(ANNOTATIONS).join(", ")}.`);
  }
  const configured = Object.entries(plugins).map(([key, entry]) => [key, { ...entry, config: { ...entry.config, ...settings[key] } }]);
  const host = new Host();
  const { ctx } = await load(Object.fromEntries(configured), host);
  // CLAT drops a prompt that fails without a word, so it has to fail here.
  const { text } = await instructions(ctx);

  const server = new Server({ name, version }, { capabilities: { tools: { listChanged: true }, prompts: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: ctx.tools.schemas().map((tool) => ({
      name: tool.name,
      description: tool.description,
      inputSchema: { ...tool.parameters, type: /** @type {const} */ ("object") },
      annotations: ANNOTATIONS[hints.get(tool.name) ?? UNHINTED],
    })),
  }));
  server.setRequestHandler("tools/call", ({ params }, { mcpReq: { signal } }) =>
    host.during(server, signal, () => execute(ctx, host, params.name, params.arguments ?? {}, signal)),
  );
  server.setRequestHandler("prompts/list", () => ({ prompts: text ? [PROMPT] : [] }));
  server.setRequestHandler("prompts/get", () => ({
    messages: [{ role: "user", content: { type: "text", text: withToolNames(text, ctx, name) } }],
  }));
  const stopTelling = ctx.on("tools/change", () => void server.sendToolListChanged().catch(() => {}));

  const { promise: closed, resolve } = Promise.withResolvers();
  server.onclose = () => resolve(undefined);
  process.once("SIGTERM", () => server.close());
  await server.connect(new StdioServerTransport(process.stdin, output));
  await closed;
  stopTelling();
  await ctx.fiber.dispose();
}

/** @param {Context} ctx @param {Host} host @param {string} name @param {unknown} given @param {AbortSignal} cancelled */
async function execute(ctx, host, name, given, cancelled) {
  const limit = ctx.tools.get(name)?.timeoutMs;
  const signal = limit ? AbortSignal.any([cancelled, AbortSignal.timeout(Math.ceil(limit))]) : cancelled;
  const executed = ctx.tools.execute({ callId: CallId(randomUUID()), name, arguments: given, agent: currentAgent(host), signal });
  // A tool may ignore its signal.
  const abandoned = once(signal, "abort").then(() => ({ isError: true, content: [], additionalContexts: [] }));
  const result = await Promise.race([executed, abandoned]);
  const blocks = [result, ...(result.additionalContexts ?? [])].flatMap(({ content }) => content);
  const texts = blocks.map((block) => (block.type === "text" ? block.text : `[A block of the type ${block.type} was left out.]`));
  if (result.isError && signal.aborted && !cancelled.aborted) texts.push(`${name} ran past its limit of ${limit} ms.`);
  return { isError: result.isError, content: texts.map((text) => ({ type: /** @type {const} */ ("text"), text })) };
}

/**
 * Plugins write of their tools by DSH's names, which in CLAT may be those of built-ins.
 * @param {string} text @param {Context} ctx @param {string} server
 */
function withToolNames(text, ctx, server) {
  const named = ctx.tools.schemas().flatMap(({ name }) => (text.includes(name) ? [name] : []));
  const plain = (/** @type {string} */ name) => name.replace(/[^A-Za-z0-9]/g, "_");
  const calls = named.map((name) => `${name} as mcp_${plain(server)}_${plain(name)}`);
  return named.length > 0 ? `${text}\n\nCall ${calls.join(", and ")}.` : text;
}
