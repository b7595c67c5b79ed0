// `ctx.llm`, as MCP sampling. The user's model answers, whichever one a plugin names.

import { LlmAdapter, LlmError, LlmRuntime } from "@deepseek-ai/dsh-llm";
import { z } from "zod";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { GenerateOptions, Message, StreamChunk } from "@deepseek-ai/dsh-llm" */
/** @import { Host } from "../host.js" */

export const PROVIDER = "clat";
const MAX_TOKENS = 8192;

const Sampled = z.object({ content: z.object({ text: z.string() }), stopReason: z.string().optional() });

export class Model extends LlmRuntime {
  /** @param {Context} ctx @param {Host} host */
  constructor(ctx, host) {
    super(ctx);
    this.registerAdapter([PROVIDER], new Sampling(host));
  }

  /** @param {GenerateOptions} options */
  stream(options) {
    // CLAT's model has the user's own level of reasoning, too.
    return super.stream({ ...options, provider: PROVIDER, reasoningEffort: undefined });
  }
}

class Sampling extends LlmAdapter {
  /** @param {Host} host */
  constructor(host) {
    super();
    this.host = host;
  }

  /** @param {GenerateOptions} options @returns {AsyncIterable<StreamChunk>} */
  async *stream({ messages, system, tools, maxTokens = MAX_TOKENS, signal }) {
    if (tools?.length) throw new LlmError("CLAT's model takes no tools from a plugin. Leave out `tools`.", "UNSUPPORTED");
    const instructions = messages.filter(({ role }) => role === "system");
    const conversation = messages.filter(({ role }) => role !== "system");
    const params = {
      systemPrompt: [system, ...instructions.map(textOf)].filter(Boolean).join("\n\n"),
      messages: conversation.map((message) => ({ role: message.role, content: { type: "text", text: textOf(message) } })),
      maxTokens,
    };
    const { content, stopReason } = await this.host.request("sampling/createMessage", params, Sampled, signal);
    yield { type: "block-start", index: 0, blockType: "text" };
    yield { type: "text-delta", index: 0, text: content.text };
    yield { type: "block-end", index: 0, block: { type: "text", text: content.text } };
    yield { type: "finish", reason: { kind: stopReason === "maxTokens" ? "max-tokens" : "stop" } };
  }
}

/** @param {Message} message */
function textOf({ content }) {
  const texts = content.flatMap((block) => {
    if (block.type === "reasoning") return [];
    if (block.type === "text") return [block.text];
    throw new LlmError(`CLAT's model takes only text from a plugin. Leave out the ${block.type} block.`, "UNSUPPORTED");
  });
  return texts.join("\n");
}
