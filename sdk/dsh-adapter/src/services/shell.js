// `ctx.shell`, as calls to CLAT's `run_command`.

import { constants } from "node:os";
import { resolve } from "node:path";
import { ShellExecutor } from "@deepseek-ai/dsh-shell";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { ShellExecRequest, ShellExecSpec, ShellRunResult } from "@deepseek-ai/dsh-shell" */
/** @import { Host } from "../host.js" */

const USUAL_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 600_000;
const MAX_OUTPUT_BYTES = 32 << 10;
/** The output, then a status line, then what the sandbox refused. Only the last status is CLAT's own. */
const REPORT = /^(?:(?<output>[^]*)\n)?\[(?<status>(?:Exit code|Killed by signal|Timed out|Interrupted)[^\n]*)\](?<refusals>(?:\n\[sandbox: [^\n]*)*)$/;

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
    const report = spec.signal?.aborted ? "[Interrupted]" : await this.host.callTool("run_command", given);
    const { output = "", status, refusals } = REPORT.exec(report)?.groups ?? {};
    if (!status) throw new Error(`The command's result has no status that this adapter knows. Package the plugin with a newer one.\n${report}`);
    const [code, signal] = [/^Exit code (-?\d+)/, /^Killed by signal (\d+)/].map((pattern) => Number(pattern.exec(status)?.[1]));
    const signals = /** @type {[NodeJS.Signals, number][]} */ (Object.entries(constants.signals));
    // CLAT trims the output, which nearly always ended in one newline.
    const printed = Buffer.from(output && `${output}\n`);
    const kept = printed.subarray(Math.max(0, printed.length - spec.stdoutMaxBytes));
    return {
      exitCode: Number.isNaN(code) ? null : code,
      signal: signals.find(([, number]) => number === signal)?.[0] ?? null,
      timedOut: status.startsWith("Timed out"),
      aborted: status.startsWith("Interrupted"),
      timeoutMs: spec.timeoutMs,
      stdout: { text: kept.toString(), truncated: kept.length < printed.length || /^\[… \d+ bytes left out …\]$/m.test(output) },
      stderr: { text: refusals.trimStart(), truncated: false },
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
