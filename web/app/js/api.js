// The server. The token travels only in a header, and only to this origin.

const TOKEN = "token";
const RETRY_MS = 1000;
/** The server says something every 15 seconds. */
const SILENCE_MS = 40_000;

export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

export function isPaired() {
  return localStorage.getItem(TOKEN) !== null;
}

/** @param {string} secret a pairing code, or the token */
export async function pair(secret) {
  const { token } = await value(await request("/auth", { method: "POST" }, secret));
  localStorage.setItem(TOKEN, token);
}

export function unpair() {
  localStorage.removeItem(TOKEN);
  location.reload();
}

/**
 * @param {string} method
 * @returns {Promise<any>}
 */
export async function call(method, parameters = {}) {
  return value(await request(`/api/${method}`, { method: "POST", body: JSON.stringify(parameters) }));
}

/**
 * @param {string} scope
 * @param {File} file
 * @returns {Promise<{upload_id: string}>}
 */
export async function upload(scope, file) {
  const path = `/api/drafts/${scope}/images?${new URLSearchParams({ name: file.name })}`;
  return value(await request(path, { method: "POST", body: file }));
}

/** @param {string} id */
export async function attachment(id) {
  return (await request(`/api/attachments/${encodeURIComponent(id)}`)).blob();
}

/**
 * Follows the events for good. Each connection starts over with `replay.begin`.
 * @param {(name: string, data: any) => void} take
 * @param {(isConnected: boolean) => void} report
 */
export async function subscribe(take, report) {
  for (;;) {
    const abort = new AbortController();
    try {
      const response = await request("/api/events", { signal: abort.signal });
      if (response.status === 401) return unpair();
      if (response.ok && response.body) {
        report(true);
        await readFrames(response.body, take, abort);
      }
    } catch (error) {
      if (!(error instanceof Refusal || error instanceof TypeError || abort.signal.aborted)) reportError(error);
    }
    abort.abort();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    report(false);
  }
}

/**
 * `EventSource` cannot send a header.
 * @param {ReadableStream<any>} body
 * @param {(name: string, data: any) => void} take
 * @param {AbortController} abort
 */
async function readFrames(body, take, abort) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const silence = setTimeout(() => abort.abort(), SILENCE_MS);
    const { value: text, done } = await reader.read().finally(() => clearTimeout(silence));
    if (done) return;
    const frames = (rest + text).split("\n\n");
    rest = frames.pop() ?? "";
    for (const [name, data] of frames.map((frame) => frame.split("\n"))) {
      if (data) take(name.slice("event: ".length), JSON.parse(data.slice("data: ".length)));
    }
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options = {}, token = localStorage.getItem(TOKEN)) {
  try {
    return await fetch(path, { ...options, headers: { authorization: `Bearer ${token}` } });
  } catch {
    throw new Refusal({ code: "offline", message: "CLAT cannot be reached." });
  }
}

/** @param {Response} response */
async function value(response) {
  const answer = await response.json();
  if (!answer.ok) throw new Refusal(answer.error);
  return answer.value;
}
