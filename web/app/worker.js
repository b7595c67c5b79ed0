// Keeps the workbench's own files, so that the installed app opens while the server is down.
// Nothing under /api passes through here, so no conversation is ever stored.

/** @type {any} */
const worker = self;
const CACHE = "files";

worker.addEventListener("install", () => worker.skipWaiting());

worker.addEventListener("fetch", (/** @type {any} */ event) => {
  const { pathname } = new URL(event.request.url);
  if (event.request.method === "GET" && !pathname.startsWith("/api/")) {
    event.respondWith(freshOrKept(event));
  }
});

worker.addEventListener("notificationclick", (/** @type {any} */ event) => {
  event.notification.close();
  const address = event.notification.tag;
  const focus = (/** @type {any[]} */ tabs) => tabs.find(({ url }) => url === address)?.focus() ?? worker.clients.openWindow(address);
  event.waitUntil(worker.clients.matchAll({ includeUncontrolled: true }).then(focus));
});

/** @param {{request: Request, waitUntil: (work: Promise<unknown>) => void}} event */
async function freshOrKept(event) {
  const { request } = event;
  try {
    const response = await fetch(request);
    // The page does not wait for the disk.
    if (response.ok) event.waitUntil(keep(request, response.clone()));
    return response;
  } catch {
    return (await caches.match(request, { cacheName: CACHE })) ?? Response.error();
  }
}

/**
 * @param {Request} request
 * @param {Response} response
 */
async function keep(request, response) {
  const cache = await caches.open(CACHE);
  await cache.put(request, response);
}
