// The way back to CLAT, which is open only while CLAT waits for a tool.

import { z } from "zod";

const HOST_SERVICES = "clat/hostServices";
/** A person may take any time to answer. This is the longest that a timer can wait. */
const NO_TIMEOUT = 2 ** 31 - 1;

const Run = z.object({ project: z.string(), session_id: z.string(), model: z.string() });
const ToolResult = z.object({
  content: z.array(z.object({ text: z.string() })),
  isError: z.boolean(),
  _meta: z.object({ "clat/error": z.string().nullish(), "clat/facts": z.unknown() }).optional(),
});

/** @import { Server } from "@modelcontextprotocol/server" */
/** @typedef {{ server: Server, signal: AbortSignal, run?: z.infer<typeof Run> }} Call */

export class Host {
  /** CLAT makes one call to a server at a time. @type {Call | undefined} */
  #call;
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();

  /** None between calls, or without the capability `hostContext`. */
  get run() {
    return this.#call?.run;
  }

  get project() {
    this.#current();
    if (!this.run) throw new Error('The project is not known. Run this plugin in CLAT, with the capability "hostContext": true.');
    return this.run.project;
  }

  /**
   * Lets `work` make requests, until it ends or `cancelled` fires.
   * @template T
   * @param {Server} server
   * @param {AbortSignal} cancelled
   * @param {() => Promise<T>} work
   */
  async during(server, cancelled, work) {
    const over = new AbortController();
    /** @type {Call} */
    const call = { server, signal: AbortSignal.any([cancelled, over.signal]) };
    this.#call = call;
    try {
      const offered = z.object({ context: z.literal(true) }).safeParse(server.getClientCapabilities()?.experimental?.[HOST_SERVICES]);
      if (offered.success) call.run = await this.request("clat/context/get", {}, Run);
      return await work();
    } finally {
      over.abort(new Error("The tool call that made this request has ended."));
      // A cancelled call may linger into the next one.
      if (this.#call === call) this.#call = undefined;
    }
  }

  /**
   * Requests wait their turn here, since CLAT serves one at a time and refuses a long queue.
   * @template {z.ZodType} Schema
   * @param {string} method
   * @param {Record<string, unknown>} params
   * @param {Schema} schema
   * @param {AbortSignal} [withdrawn]
   * @returns {Promise<z.infer<Schema>>}
   */
  request(method, params, schema, withdrawn) {
    const call = this.#current();
    const signal = withdrawn ? AbortSignal.any([call.signal, withdrawn]) : call.signal;
    const answer = this.#queue.then(() => call.server.request({ method, params }, schema, { signal, timeout: NO_TIMEOUT }));
    this.#queue = answer.catch(() => {});
    return /** @type {Promise<z.infer<Schema>>} */ (answer);
  }

  /**
   * Takes one of CLAT's tools through its permission pipeline. A failure has CLAT's `code`.
   * There is no signal, as CLAT would finish the work even if nobody waited for it.
   * @param {string} name
   * @param {Record<string, unknown>} given
   */
  async callTool(name, given) {
    const result = await this.request("clat/tools/call", { name, arguments: given }, ToolResult);
    const text = result.content.map((block) => block.text).join("\n");
    if (result.isError) throw Object.assign(new Error(text), { code: result._meta?.["clat/error"] });
    return { text, facts: result._meta?.["clat/facts"] };
  }

  #current() {
    if (!this.#call) throw new Error("CLAT serves files, commands, the model and questions only during a tool call. Move this into a tool's execute().");
    return this.#call;
  }
}
