// The session that this tab shows. Every request about it names it, so no other tab can redirect one.

import { call } from "./api.js";

let id = "";

/** It is empty until the first session has been opened. */
export function sessionId() {
  return id;
}

/** @param {string} next */
export function setSessionId(next) {
  id = next;
}

/** @param {string} method */
export function callSession(method, parameters = {}) {
  return call(method, { session_id: id, ...parameters });
}
