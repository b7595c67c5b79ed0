// The server. The token travels only in a header, and only to this origin.

const TOKEN = "token";

export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export function isRefusal(error, code) {
  return error instanceof Refusal && error.code === code;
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
  startOver();
}

/**
 * @param {string} method
 * @returns {Promise<any>}
 */
export async function call(method, parameters = {}) {
  return value(await authorised(`/api/${method}`, { method: "POST", body: JSON.stringify(parameters) }));
}

/**
 * @param {string} scope
 * @param {string} name
 * @param {Blob} image
 * @returns {Promise<{upload_id: string}>}
 */
export async function upload(scope, name, image) {
  const path = `/api/drafts/${scope}/images?${new URLSearchParams({ name })}`;
  return value(await authorised(path, { method: "POST", body: image }));
}

/**
 * @param {string} session_id
 * @param {string} id
 */
export async function attachment(session_id, id) {
  const response = await authorised(`/api/attachments/${encodeURIComponent(id)}?${new URLSearchParams({ session_id })}`);
  if (!response.ok) await value(response);
  return response.blob();
}

/**
 * The bytes of a session's event stream. `EventSource` cannot send a header.
 * @param {string} session_id
 * @param {AbortSignal} signal
 * @returns {Promise<ReadableStream<any>>}
 */
export async function events(session_id, signal) {
  const response = await authorised(`/api/events?${new URLSearchParams({ session_id })}`, { signal });
  return response.ok && response.body ? response.body : value(response);
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function authorised(path, options = {}) {
  const token = localStorage.getItem(TOKEN);
  if (token === null) throw new Refusal({ code: "unauthorized", message: "This browser is not paired." });
  const response = await request(path, options, token);
  if (response.status === 401 && token === localStorage.getItem(TOKEN)) unpair();
  return response;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @param {string} token
 */
function request(path, options, token) {
  return fetch(path, { ...options, headers: { authorization: `Bearer ${token}` } }).catch(offline);
}

/** @param {Response} response */
async function value(response) {
  const answer = await response.json().catch(offline);
  if (!answer.ok) throw new Refusal(answer.error);
  return answer.value;
}

/** @returns {never} */
function offline() {
  throw new Refusal({ code: "offline", message: "CLAT cannot be reached." });
}

function startOver() {
  // The reload may take a while, and nothing is to be seen meanwhile.
  document.body.hidden = true;
  location.reload();
}

// All tabs are paired and unpaired together.
addEventListener("storage", ({ key }) => (key === TOKEN || key === null) && startOver());
