// Which tabs may hold an event stream.
//
// A browser opens six connections to a host, for all of its tabs together, and a stream keeps one for good.
// So only the three tabs that have most recently claimed a slot have one, and the others poll.

const SLOTS = 3;
const tab = crypto.randomUUID();
const channel = new BroadcastChannel("slots");

/**
 * The tabs that have claimed a slot since this one did.
 * @type {Set<string>}
 */
const later = new Set();
/** It is aborted while this tab has no slot. */
let held = new AbortController();
held.abort();
let onGain = () => {};

/** A signal that is aborted once the slot is lost. It is so already if the tab has none. */
export function slot() {
  return held.signal;
}

/** @param {() => void} listener */
export function onSlotGained(listener) {
  onGain = listener;
}

/** A tab that nobody can see takes no slot, though it keeps one until others need it. */
export function claimSlot() {
  const hasSlot = !held.signal.aborted;
  if (document.hidden || (hasSlot && later.size === 0)) return;
  later.clear();
  channel.postMessage({ tab, isClaim: true });
  if (hasSlot) return;
  held = new AbortController();
  onGain();
}

function releaseSlot() {
  held.abort();
  channel.postMessage({ tab, isClaim: false });
}

channel.onmessage = ({ data }) => {
  if (data.isClaim) later.add(data.tab);
  else later.delete(data.tab);
  if (later.size >= SLOTS) held.abort();
};
for (const sign of ["focus", "keydown", "pointermove", "visibilitychange"]) addEventListener(sign, claimSlot, true);
addEventListener("pagehide", releaseSlot);
// A frozen tab would not hear that its slot is needed.
document.addEventListener("freeze", releaseSlot);
