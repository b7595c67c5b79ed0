// `ctx.fs`. Each read and write of a file's contents is a call to one of CLAT's tools.
//
// Names and sizes come from the sandbox's read-only view of the disk. So do the bytes of a file once
// `read_file` has allowed it, because that tool words its answer for a model and cuts long lines.

import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import * as disk from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { FileSystem, FsError, FsTargetKey, FsVersion } from "@deepseek-ai/dsh-fs";
import { codeOf, messageOf } from "../errors.js";

/** @import { BigIntStats } from "node:fs" */
/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { FsEditRequest, FsErrorCode, FsTarget, FsWriteIntent, FsWriteOutcome } from "@deepseek-ai/dsh-fs" */
/** @import { Host } from "../host.js" */

const MAX_TEXT_BYTES = 64 << 20;
const MAX_PAGE_BYTES = 1 << 20;
const BYTE_ORDER_MARK = Buffer.from("\ufeff");

/** From the system's codes and CLAT's. @type {Record<string, FsErrorCode>} */
const CODES = {
  ENOENT: "FS_NOT_FOUND",
  ENOTDIR: "FS_NOT_DIRECTORY",
  EACCES: "FS_PERMISSION_DENIED",
  EPERM: "FS_PERMISSION_DENIED",
  NOT_FOUND: "FS_NOT_FOUND",
  DENIED: "FS_PERMISSION_DENIED",
  STALE: "FS_STALE_VERSION",
  TOO_LARGE: "FS_TOO_LARGE",
  CANCELLED: "FS_ABORTED",
};

export class Files extends FileSystem {
  /** @param {Context} ctx @param {Host} host */
  constructor(ctx, host) {
    super(ctx);
    this.host = host;
  }

  /** @param {string} path @param {{ cwd?: string }} [options] */
  async resolve(path, options) {
    const displayPath = resolve(this.host.project, options?.cwd ?? "", path);
    return { displayPath, targetKey: FsTargetKey(await realPath(displayPath)) };
  }

  /** @param {FsTarget} target @returns {string} */
  processPath(target) {
    return target.targetKey;
  }

  /** @param {FsTarget} target */
  fileUrl(target) {
    return pathToFileURL(target.targetKey).href;
  }

  /** @param {FsTarget} parent @param {FsTarget} child */
  contains(parent, child) {
    return relative(parent.targetKey, child.targetKey).split(sep)[0] !== "..";
  }

  /** @param {FsTarget} target */
  async stat(target) {
    const stats = await disk.stat(target.targetKey, { bigint: true }).catch(unlessAbsent);
    return stats && describe(stats);
  }

  /** @param {string} path @param {{ cwd?: string }} [options] */
  async lstat(path, options) {
    const stats = await disk.lstat(resolve(this.host.project, options?.cwd ?? "", path), { bigint: true }).catch(unlessAbsent);
    return stats?.isSymbolicLink() ? { ...describe(stats), type: /** @type {const} */ ("symlink") } : stats && describe(stats);
  }

  /** @param {FsTarget} folder */
  async listDir(folder) {
    const entry = async (/** @type {string} */ name) => {
      const target = await this.resolve(name, { cwd: folder.displayPath });
      // One link that loops or leads somewhere closed must not hide its neighbours.
      const info = await this.stat(target).catch(() => undefined);
      return { name, target, type: /** @type {const} */ ("other"), ...info };
    };
    return Promise.all((await disk.readdir(folder.targetKey).catch(fail)).sort().map(entry));
  }

  /** @param {FsTarget} target @param {AbortSignal | undefined} signal @param {number} maxBytes */
  async readBytes(target, signal, maxBytes) {
    const path = target.displayPath;
    stopIfAborted(signal);
    // Checked first, or `read_file` would look for a file that was probably meant.
    const info = await this.stat(target);
    if (!info) throw new FsError(`${path} does not exist.`, "FS_NOT_FOUND");
    if (info.type !== "file") throw new FsError(`${path} is not a regular file, or is a secret that is hidden from plugins.`, "FS_NOT_REGULAR_FILE");
    const tooLarge = new FsError(`${path} is over the limit of ${maxBytes} bytes.`, "FS_TOO_LARGE");
    if ((info.size ?? 0) > maxBytes) throw tooLarge;
    // All of it, so that CLAT knows which revision a later write is based on.
    await this.host.callTool("read_file", { path, max_bytes: MAX_PAGE_BYTES }).catch(fail);
    const bytes = await disk.readFile(target.targetKey).catch(fail);
    if (bytes.length > maxBytes) throw tooLarge;
    return bytes;
  }

  /** @param {FsTarget} target @param {AbortSignal} [signal] */
  async readText(target, signal) {
    const bytes = await this.readBytes(target, signal, MAX_TEXT_BYTES);
    if (bytes.includes(0) || !isUtf8(bytes)) throw new FsError(`${target.displayPath} is not UTF-8 text.`, "FS_NOT_TEXT");
    return new TextDecoder().decode(bytes);
  }

  /** @param {FsTarget} target @param {AbortSignal} [signal] @returns {Promise<AsyncIterable<string>>} */
  async streamText(target, signal) {
    return Readable.from([await this.readText(target, signal)]);
  }

  /**
   * @param {FsTarget} target @param {string} content @param {FsWriteIntent} [expected] @param {AbortSignal} [signal]
   * @returns {Promise<FsWriteOutcome>}
   */
  async writeText(target, content, expected, signal) {
    const [path, old] = [target.displayPath, await this.stat(target)];
    if (expected?.kind === "createIfAbsent" && old) throw new FsError(`${path} already exists. Read it before replacing it.`, "FS_NOT_OBSERVED");
    if (expected?.kind === "replaceIfVersion" && expected.version !== old?.version) throw stale(target);
    // Reading drops the mark, and CLAT puts it back only in text with no CR.
    const needsMark = old?.type === "file" && content.includes("\r") && !content.startsWith("\ufeff") && (await hasMark(target));
    stopIfAborted(signal);
    const overwrite = expected?.kind !== "createIfAbsent";
    await this.host.callTool("write_file", { path, content: needsMark ? `\ufeff${content}` : content, overwrite }).catch(fail);
    // The write has happened even where the sandbox does not show its result.
    const written = await this.stat(target).catch(() => undefined);
    return { operation: old ? "update" : "create", version: written?.version ?? FsVersion("unseen"), before: null, after: withLf(content) };
  }

  /** @param {FsTarget} target @param {FsEditRequest} edit @param {{ version: FsVersion }} [expected] @param {AbortSignal} [signal] */
  async editText(target, edit, expected, signal) {
    const seen = (await this.stat(target))?.version;
    if (expected && expected.version !== seen) throw stale(target);
    const before = withLf(await this.readText(target, signal));
    const pieces = edit.oldString ? before.split(withLf(edit.oldString)) : [before];
    if (pieces.length === 1) throw new FsError(`The text to replace is not in ${target.displayPath}.`, "FS_EDIT_NOT_FOUND");
    if (pieces.length > 2 && !edit.replaceAll) {
      throw new FsError(`The text to replace is in ${target.displayPath} ${pieces.length - 1} times. Give more of it, or replace all.`, "FS_AMBIGUOUS_EDIT");
    }
    const intent = /** @type {FsWriteIntent} */ ({ kind: "replaceIfVersion", version: seen });
    const { version, after } = await this.writeText(target, pieces.join(withLf(edit.newString)), intent, signal);
    return { version, before, after };
  }
}

/** Links are followed as far as the path exists. @param {string} path @returns {Promise<string>} */
function realPath(path) {
  return disk.realpath(path).catch(async () => (dirname(path) === path ? path : join(await realPath(dirname(path)), basename(path))));
}

/** @param {BigIntStats} stats @returns {import("@deepseek-ai/dsh-fs").FsInfo} */
function describe(stats) {
  const version = FsVersion([stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(":"));
  return stats.isFile() ? { version, type: "file", size: Number(stats.size) } : { version, type: stats.isDirectory() ? "directory" : "other" };
}

/** @param {FsTarget} target */
async function hasMark(target) {
  const start = await buffer(createReadStream(target.targetKey, { end: BYTE_ORDER_MARK.length - 1 })).catch(fail);
  return start.equals(BYTE_ORDER_MARK);
}

/** @param {string} text */
function withLf(text) {
  return text.replaceAll("\r\n", "\n");
}

/** @param {FsTarget} target */
function stale(target) {
  return new FsError(`${target.displayPath} has changed since it was read. Read it again.`, "FS_STALE_VERSION");
}

/** @param {AbortSignal} [signal] */
function stopIfAborted(signal) {
  if (signal?.aborted) throw new FsError("The file operation was cancelled.", "FS_ABORTED");
}

/** @param {unknown} error */
function unlessAbsent(error) {
  return ["ENOENT", "ENOTDIR"].includes(codeOf(error)) ? undefined : fail(error);
}

/** @param {unknown} error @returns {never} */
function fail(error) {
  const advice = codeOf(error) === "EACCES" ? '. The sandbox hides secrets, and the project too without the capability "readFiles": true.' : "";
  throw new FsError(messageOf(error) + advice, CODES[codeOf(error)] ?? "FS_IO_ERROR", { cause: error });
}
