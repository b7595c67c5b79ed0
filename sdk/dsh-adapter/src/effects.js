// What a porter says that a tool does. DSH has no such notion, and CLAT's permissions go by it.

export const ANNOTATIONS = {
  read: { readOnlyHint: true, openWorldHint: false },
  "network-read": { readOnlyHint: true, openWorldHint: true },
  write: { readOnlyHint: false, destructiveHint: false, openWorldHint: false },
  "network-write": { readOnlyHint: false, destructiveHint: false, openWorldHint: true },
  destructive: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
};

/** @typedef {keyof typeof ANNOTATIONS} Effect */

/** @type {Effect} */
export const UNHINTED = "destructive";
