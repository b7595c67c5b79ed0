// The page's address, which says what the tab shows. It is all in the fragment, so the server has one page.

/**
 * `id` is left out for the session that was last opened. `seq` is an event to scroll to.
 * @typedef {{screen: "conversation" | "review" | "overview", id?: string, seq?: number}} Place
 */

/** @type {(place: Place) => Promise<void>} */
let arrive = async () => {};

/** @param {Place} place */
export function addressOf({ screen, id = "", seq }) {
  if (screen === "overview") return "#/overview";
  const session = `#/session/${encodeURIComponent(id)}`;
  if (screen === "review") return `${session}/review`;
  return seq === undefined ? session : `${session}/at/${seq}`;
}

/** @returns {Place} */
export function here() {
  return placeOf(location.hash);
}

/**
 * Adds a step to the tab's history. Resolves once the place is shown, or has been refused.
 * @param {Place} place
 */
export function go(place) {
  if (addressOf(place) !== location.hash) history.pushState(null, "", addressOf(place));
  return arrive(place);
}

/**
 * Goes there in place of the present step, to which Back then does not lead.
 * @param {Place} place
 */
export function goInstead(place) {
  correct(place);
  return arrive(place);
}

/**
 * Changes the address and nothing else.
 * @param {Place} place
 */
export function correct(place) {
  history.replaceState(null, "", addressOf(place));
}

/** @param {(place: Place) => Promise<void>} listener */
export function onArrival(listener) {
  arrive = listener;
  addEventListener("hashchange", () => arrive(here()));
  addEventListener("click", followLink);
}

/**
 * @param {string} address
 * @returns {Place}
 */
function placeOf(address) {
  if (address === "#/overview") return { screen: "overview" };
  const [, id, review, seq] = /^#\/session\/([\w.-]+)(?:(\/review)|\/at\/(\d+))?\/?$/.exec(address) ?? [];
  return { screen: review ? "review" : "conversation", id, seq: seq === undefined ? undefined : Number(seq) };
}

/**
 * A link to the present address changes no fragment, and still has to close a drawer.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const address = event.target instanceof Element && event.target.closest("a[href^='#/']")?.getAttribute("href");
  if (!address || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(placeOf(address));
}
