// `ctx.shell`, as calls to CLAT's `run_command`.

import { constants } from "node:os";
import { resolve } from "node:path";
import { ShellExecutor } from "@deepseek-ai/dsh-shell";
import { z } from "zod";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { ShellExecRequest, ShellExecSpec, ShellRunResult } from "@deepseek-ai/dsh-shell" */
/** @import { Host } from "../host.js" */

const USUAL_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 600_000;
const MAX_OUTPUT_BYTES = 32 << 10;
/** A result's text is `output_lines` of output, then a status line, then what the sandbox refused. */
const Facts = z.object({
  exit_code: z.number().nullish(),
  signal: z.number().nullish(),
  stopped: z.boolean().default(false),
  cancelled: z.boolean(),
  output_lines: z.number().default(0),
  output_truncated: z.boolean().default(false),
});

export class Shell extends ShellExecutor {
  /** @param {Context} ctx @param {Host} host */
  constructor(ctx, host) {
    super(ctx);
    this.host = host;
  }

  /** @param {ShellExecRequest} request @returns {ShellExecSpec} */
  resolve(request) {
    return {
      ...request,
      workdir: resolve(this.host.project, request.workdir ?? ""),
      timeoutMs: Math.min(request.timeoutMs ?? USUAL_TIMEOUT_MS, MAX_TIMEOUT_MS),
      stdoutMaxBytes: Math.min(request.stdoutMaxBytes ?? MAX_OUTPUT_BYTES, MAX_OUTPUT_BYTES),
      sandboxPolicy: undefined,
    };
  }

  /** @param {ShellExecSpec} spec @returns {Promise<ShellRunResult>} */
  async run(spec) {
    const given = { command: script(spec, this.host.project), timeout_seconds: Math.max(1, Math.ceil(spec.timeoutMs / 1000)) };
    const result = spec.signal?.aborted ? { text: "", facts: { cancelled: true } } : await this.host.callTool("run_command", given);
    const [facts, lines] = [Facts.parse(result.facts), result.text.split("\n")];
    const output = lines.slice(0, facts.output_lines).join("\n");
    const signals = /** @type {[NodeJS.Signals, number][]} */ (Object.entries(constants.signals));
    // CLAT trims the output, which nearly always ended in one newline.
    const printed = Buffer.from(output && `${output}\n`);
    const kept = printed.subarray(Math.max(0, printed.length - spec.stdoutMaxBytes));
    return {
      exitCode: facts.exit_code ?? null,
      signal: signals.find(([, number]) => number === facts.signal)?.[0] ?? null,
      timedOut: facts.stopped,
      aborted: facts.cancelled,
      timeoutMs: spec.timeoutMs,
      stdout: { text: kept.toString(), truncated: kept.length < printed.length || facts.output_truncated },
      stderr: { text: lines.slice(facts.output_lines + 1).join("\n"), truncated: false },
    };
  }

  /** @returns {never} */
  start() {
    throw new Error("ctx.shell.start() is not available in CLAT, where a plugin acts only during a tool call. Use ctx.shell.run().");
  }
}

/**
 * A plain command stays as it is, so that the user's standing rules cover it.
 * @param {ShellExecSpec} spec @param {string} project
 */
function script({ command, workdir, env, dshEnv, stdin }, project) {
  const setUp = [
    ...(workdir === project ? [] : [`cd ${quoted(workdir)} || exit`]),
    ...Object.entries({ ...env, ...dshEnv }).map(([name, value]) => `export ${quoted(`${name}=${value}`)}`),
  ];
  return [...setUp, stdin === undefined ? command : `printf %s ${quoted(stdin)} | {\n${command}\n}`].join("\n");
}

/** @param {string} text */
function quoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
