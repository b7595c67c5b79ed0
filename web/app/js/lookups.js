// Reads, listings and searches that follow each other fold into one card.

import { el, fill } from "./dom.js";
import { counted } from "./words.js";

/**
 * Adds a cell to a conversation, or to the lookups that it ends with.
 * @param {ParentNode} list
 * @param {HTMLElement} cell
 */
export function appendCell(list, cell) {
  const last = list.lastElementChild;
  // A model that reasons does so before every call.
  const reasoning = last?.matches(".reasoning") ? [last] : [];
  const before = reasoning.length > 0 ? last?.previousElementSibling : last;
  if (!cell.matches(".lookup") || !(before instanceof HTMLDetailsElement) || !before.matches(".lookup, .lookups")) return list.append(cell);
  const group = before.matches(".lookups") ? before : groupAround(before);
  group.lastElementChild?.append(...reasoning, cell);
  describe(group);
}

/** @param {HTMLDetailsElement} first */
function groupAround(first) {
  const body = el("div", "body");
  const group = el("details", { className: "card lookups", open: first.open }, el("summary"), body);
  Object.assign(group.dataset, first.dataset);
  group.addEventListener("marked", ({ target }) => {
    // A failure or an image is not to be folded away.
    if (target instanceof HTMLDetailsElement && target.open) group.open = true;
    describe(group);
  });
  const hadFocus = first.contains(document.activeElement);
  first.replaceWith(group);
  body.append(first);
  if (hadFocus) group.querySelector("summary")?.focus({ preventScroll: true });
  return group;
}

/** @param {HTMLDetailsElement} group */
function describe(group) {
  const cards = /** @type {HTMLElement[]} */ ([...group.querySelectorAll(".lookup")]);
  const states = cards.map(({ dataset }) => dataset.state ?? "running");
  const state = ["running", "failed", "stopped"].find((each) => states.includes(each)) ?? "done";
  const failures = states.filter((each) => each === "failed").length;
  const subjects = new Set(cards.map((card) => card.querySelector(".subject")?.textContent).filter(Boolean));
  group.dataset.state = state;
  fill(
    /** @type {Element} */ (group.firstElementChild),
    el("span", { className: "state", role: "img", ariaLabel: state }),
    el("strong", {}, state === "running" ? "Exploring" : "Explored"),
    el("span", "subject", [...subjects].join(", ")),
    el("span", "summary", counted(cards.length, "lookup"), failures > 0 && `, ${failures} failed`),
  );
}
