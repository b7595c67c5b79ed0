// Calls the user back when they are looking elsewhere. A notification quotes nothing of the conversation.

const WANTED = "notifications";

export function notifications() {
  return "Notification" in window && Notification.permission === "granted" && localStorage.getItem(WANTED) === "on";
}

/** @param {boolean} isWanted */
export async function setNotifications(isWanted) {
  localStorage.setItem(WANTED, isWanted ? "on" : "off");
  if (isWanted && (!("Notification" in window) || (await Notification.requestPermission()) !== "granted")) {
    throw new Error("This browser blocks notifications from here; allow them in its site settings.");
  }
}

/** @param {string} body */
export async function notify(body) {
  if (!notifications() || document.hasFocus()) return;
  // With the address as its tag, the tabs of one session show one between them, and a click leads there.
  await (await navigator.serviceWorker.ready).showNotification("CLAT", { body, tag: location.href, icon: "/icon.svg" });
}

export function installWorker() {
  const { trustedTypes } = /** @type {any} */ (window);
  const policy = trustedTypes?.createPolicy("worker", { createScriptURL: () => "/worker.js" });
  navigator.serviceWorker?.register(policy?.createScriptURL("") ?? "/worker.js").catch(() => {});
  addEventListener("focus", async () => {
    const shown = await (await navigator.serviceWorker?.getRegistration())?.getNotifications({ tag: location.href });
    shown?.forEach((notification) => notification.close());
  });
}
