// Keeps the workbench's own files, so that the installed app opens while the server is down.
// Nothing under /api passes through here, so no conversation is ever stored.

/** @type {any} */
const worker = self;

worker.addEventListener("install", () => worker.skipWaiting());

worker.addEventListener("fetch", (/** @type {any} */ event) => {
  const { pathname } = new URL(event.request.url);
  if (event.request.method === "GET" && !pathname.startsWith("/api/")) {
    event.respondWith(freshOrKept(event.request));
  }
});

worker.addEventListener("notificationclick", (/** @type {any} */ event) => {
  event.notification.close();
  const address = event.notification.tag;
  const focus = (/** @type {any[]} */ tabs) => tabs.find(({ url }) => url === address)?.focus() ?? worker.clients.openWindow(address);
  event.waitUntil(worker.clients.matchAll({ includeUncontrolled: true }).then(focus));
});

/** @param {Request} request */
async function freshOrKept(request) {
  const cache = await caches.open("files");
  try {
    const response = await fetch(request);
    if (response.ok) await cache.put(request, response.clone());
    return response;
  } catch {
    return (await cache.match(request)) ?? Response.error();
  }
}
