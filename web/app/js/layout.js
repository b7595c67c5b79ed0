// The two side panes. In a narrow window they are drawers.

import { byId } from "./dom.js";

const workbench = byId("workbench");
const PANES = [
  { name: "sidebar", room: matchMedia("(min-width: 800px)") },
  { name: "panel", room: matchMedia("(min-width: 1200px)") },
];

export function closeDrawers() {
  for (const { name, room } of PANES) if (!room.matches) setOpen(name, false);
}

/**
 * @param {string} name
 * @param {boolean} isOpen
 */
export function setOpen(name, isOpen) {
  const [pane, toggle] = [byId(name), byId(`toggle-${name}`)];
  if (!isOpen && pane.contains(document.activeElement)) toggle.focus();
  [pane.hidden, toggle.ariaExpanded] = [!isOpen, `${isOpen}`];
  workbench.classList.toggle("covered", PANES.some(({ name, room }) => !room.matches && !byId(name).hidden));
}

for (const { name, room } of PANES) {
  const pane = byId(name);
  room.onchange = () => setOpen(name, room.matches);
  setOpen(name, room.matches);
  byId(`toggle-${name}`).onclick = () => {
    setOpen(name, pane.hidden === true);
    if (!room.matches) pane.querySelector("button")?.focus();
  };
}
byId("shade").onclick = closeDrawers;
// Before the composer sees the key, which would stop the run.
addEventListener("keydown", closeOnEscape, true);

/** @param {KeyboardEvent} event */
function closeOnEscape(event) {
  if (event.key !== "Escape" || !workbench.matches(".covered") || document.querySelector("dialog[open]")) return;
  event.stopPropagation();
  event.preventDefault();
  closeDrawers();
}
