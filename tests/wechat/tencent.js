// Tencent's own client, without the OpenClaw host that it is a plugin of, and confined to loopback.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";

const home = mkdtempSync(join(tmpdir(), "clat-tencent-"));
process.on("exit", () => rmSync(home, { recursive: true, force: true }));
process.env.OPENCLAW_STATE_DIR = home;
process.env.OPENCLAW_CONFIG = join(home, "openclaw.json");
writeFileSync(process.env.OPENCLAW_CONFIG, JSON.stringify({ channels: { "openclaw-weixin": { botAgent: "Check/1.0" } } }));

// None of this touches the wire. The last line takes a polled message where the host's agent would.
const HOST = `
  export const resolvePreferredOpenClawTmpDir = () => process.env.OPENCLAW_STATE_DIR;
  export const normalizeAccountId = (id) => id;
  export const withFileLock = (path, options, act) => act();
  export const processOneMessage = (message, given) => given.channelRuntime.take(message, given);`;

registerHooks({
  resolve(specifier, context, next) {
    const isHost = specifier.startsWith("openclaw/") || specifier.endsWith("/process-message.js");
    return isHost ? { url: `data:text/javascript,${encodeURIComponent(HOST)}`, shortCircuit: true } : next(specifier, context);
  },
});

const realFetch = globalThis.fetch;
globalThis.fetch = (url) => Promise.reject(new Error(`${url} was asked for outside a test`));

/** For this test, every request goes to `ilink`, whatever its host. Gives the origins that were meant. */
export function confine(test, ilink) {
  const origins = [];
  test.mock.method(globalThis, "fetch", (url, options) => {
    const { origin, pathname, search } = new URL(url);
    origins.push(origin);
    return realFetch(ilink.url + pathname + search, options);
  });
  return origins;
}

export function load(name) {
  return import(`@tencent-weixin/openclaw-weixin/dist/src/${name}.js`);
}
