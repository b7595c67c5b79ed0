import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Lends `work` a temporary folder. @template T @param {(folder: string) => Promise<T>} work */
export async function inScratch(work) {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "clat-dsh-")));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
