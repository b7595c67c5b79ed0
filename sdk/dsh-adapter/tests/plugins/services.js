// Passes a tool's input to each of CLAT's services.

import { BlockAssembler, createUserMessage } from "@deepseek-ai/dsh-llm";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { tool } from "./tool.js";

export const inject = ["tools", "fs", "shell", "llm", "sessions", "agents"];

export function apply(ctx) {
  const { fs } = ctx;
  const coded = (work) => (input) => work(input).catch(({ code, message }) => ({ code, message }));
  const tools = {
    read: coded(async ({ path }) => fs.readText(await fs.resolve(path))),
    read_many: ({ paths }) => Promise.all(paths.map(async (path) => fs.readText(await fs.resolve(path)))),
    list: async ({ path }) => (await fs.listDir(await fs.resolve(path))).map(({ name, type }) => `${name} ${type}`),
    write: coded(async ({ path, text, intent }) => (await fs.writeText(await fs.resolve(path), text, intent)).operation),
    edit: coded(async ({ path, ...edit }) => (await fs.editText(await fs.resolve(path), edit)).after),
    write_directly: coded(async ({ path }) => writeFile(fs.processPath(await fs.resolve(path)), "direct").then(() => "written")),
    run: (request) => ctx.shell.run(ctx.shell.resolve(request)),
    async sample({ text, tools }) {
      const messages = [createUserMessage({ content: [{ type: "text", text }], source: { kind: "user" } })];
      const answer = new BlockAssembler();
      for await (const chunk of ctx.llm.stream({ provider: "deepseek", model: "any", system: "Be brief.", messages, tools })) answer.push(chunk);
      return { blocks: answer.blocks(), finish: answer.finish };
    },
    whoami: (_, { agent }) => ({
      cwd: agent.session.header.cwd,
      model: agent.options.model,
      sessions: ctx.sessions.list().map(({ id }) => id),
      isListed: ctx.agents.get(agent.id) === agent,
    }),
    history: (_, { agent }) => agent.session.events,
    spawn: () => ctx.agents.create({}),
  };
  Object.entries(tools).forEach(([name, execute]) => ctx.tools.register(tool(name, execute)));
  ctx.tools.register(tool("dawdle", (_, { signal }) => once(signal, "abort").then(() => signal.throwIfAborted()), { timeoutMs: 20 }));
}
