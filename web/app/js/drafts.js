// The message that is being written to each session. Its images are uploaded only as it is sent,
// so it outlasts a switch, a reload and a restart of the server.

import { Store } from "./store.js";

/** @typedef {{id: string, name: string}} DraftImage */
/** @typedef {{text: string, images: DraftImage[]}} Draft */

const MAX_BYTES = 32 << 20;
/** `localStorage` has no room for images. */
const CACHE = "draft-images";
const ABANDONED_MS = 86_400_000;

/** @type {Store<Draft>} */
const drafts = new Store("draft");
/**
 * The images that this tab has attached, in case the browser cannot store them.
 * @type {Map<string, Blob>}
 */
const inMemory = new Map();

/**
 * @param {string} sessionId
 * @returns {Draft}
 */
export function draftOf(sessionId) {
  return drafts.get(sessionId) ?? { text: "", images: [] };
}

/** @param {string} sessionId */
export function hasDraft(sessionId) {
  const { text, images } = draftOf(sessionId);
  return text.trim() !== "" || images.length > 0;
}

/** @param {(sessionId: string) => void} listener */
export function watchDrafts(listener) {
  drafts.watch(listener);
}

/**
 * @param {string} sessionId
 * @param {Partial<Draft>} change
 */
export function changeDraft(sessionId, change) {
  const draft = { ...draftOf(sessionId), ...change };
  drafts.set(sessionId, draft.text || draft.images.length > 0 ? draft : undefined);
}

/**
 * Puts a message back, before whatever has been written since.
 * @param {string} sessionId
 * @param {Draft} message
 */
export function restoreDraft(sessionId, message) {
  const { text, images } = draftOf(sessionId);
  changeDraft(sessionId, { text: [message.text, text].filter(Boolean).join("\n\n"), images: [...message.images, ...images] });
}

/**
 * @param {string} from
 * @param {string} to
 */
export function moveDraft(from, to) {
  restoreDraft(to, draftOf(from));
  drafts.set(from, undefined);
}

/** @param {string} sessionId */
export function discardDraft(sessionId) {
  discardImages(draftOf(sessionId).images);
  drafts.set(sessionId, undefined);
}

/**
 * Attaches those that can be, and then throws if there were others.
 * @param {string} sessionId
 * @param {File[]} files
 */
export async function attach(sessionId, files) {
  const added = files.filter((file) => !problemOf(file)).map((file) => keepImage(file.name, file));
  changeDraft(sessionId, { images: [...draftOf(sessionId).images, ...added] });
  const problems = files.flatMap((file) => problemOf(file) ?? []);
  if (problems.length > 0) throw new Error(problems.join(" "));
}

/**
 * @param {string} sessionId
 * @param {DraftImage} image
 */
export function detach(sessionId, image) {
  changeDraft(sessionId, { images: draftOf(sessionId).images.filter(({ id }) => id !== image.id) });
  discardImages([image]);
}

/**
 * @param {string} name
 * @param {Blob} bytes
 * @returns {DraftImage}
 */
export function keepImage(name, bytes) {
  const id = `${Date.now()}-${crypto.randomUUID()}`;
  inMemory.set(id, bytes);
  withCache((cache) => cache.put(id, new Response(bytes)));
  return { id, name };
}

/** @param {DraftImage} image */
export async function bytesOf({ id, name }) {
  const bytes = inMemory.get(id) ?? (await withCache(async (cache) => (await cache.match(id))?.blob()));
  if (!bytes) throw new Error(`This browser no longer has ${name}. Remove it, and attach it again.`);
  return bytes;
}

/** @param {DraftImage[]} images */
export function discardImages(images) {
  for (const { id } of images) {
    inMemory.delete(id);
    withCache((cache) => cache.delete(id));
  }
}

export function discardAllImages() {
  return caches.delete(CACHE).catch(() => {});
}

/** @param {File} file */
function problemOf(file) {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(file.type)) return `${file.name} is not a PNG, JPEG, GIF or WebP image.`;
  return file.size > MAX_BYTES ? `${file.name} is over the limit of 32 MiB.` : undefined;
}

/**
 * One use at a time, so that no tab looks for an image that another is still writing.
 * @template Result
 * @param {(cache: Cache) => Promise<Result>} use
 */
function withCache(use) {
  return navigator.locks.request(CACHE, async () => use(await caches.open(CACHE))).catch(() => undefined);
}

// A tab that is closed while it sends leaves its images behind.
withCache(async (cache) => {
  const wanted = drafts.names().flatMap((name) => draftOf(name).images.map(({ id }) => id));
  for (const request of await cache.keys()) {
    const id = new URL(request.url).pathname.slice(1);
    if (!wanted.includes(id) && Date.now() - parseInt(id) > ABANDONED_MS) await cache.delete(request);
  }
});
