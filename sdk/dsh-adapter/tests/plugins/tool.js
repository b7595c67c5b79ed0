import { defineTool } from "@deepseek-ai/dsh-tools";

/** A tool that takes any `input` and answers in JSON. */
export function tool(name, execute, rest = {}) {
  return defineTool({
    name,
    description: `The tool ${name}.`,
    parameters: { input: { type: "object", additionalProperties: true } },
    output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
    execute: async ({ input = {} }, exec) => JSON.stringify(await execute(input, exec)),
    ...rest,
  });
}
