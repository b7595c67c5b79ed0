// The box that a message is written in. It shows the draft of the tab's session, and holds nothing of its own.

import { correct } from "./address.js";
import { runTyped } from "./commands.js";
import { complete, dismiss, help, isCommand, takeKey } from "./completion.js";
import { callSession, sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { button, byId, el, fitHeight, isSendKey } from "./dom.js";
import { attach, bytesOf, changeDraft, detach, draftOf, watchDrafts } from "./drafts.js";
import { redraw } from "./focus.js";
import { icon } from "./icons.js";
import { send } from "./sending.js";
import { add, follow } from "./transcript.js";
import { draw } from "./views.js";

/** @import {DraftImage} from "./drafts.js" */

const [form, message, picker] = [byId("composer", HTMLFormElement), byId("message", HTMLTextAreaElement), byId("files", HTMLInputElement)];
const [stop, tray] = [byId("stop"), byId("drafts")];

/** The images in the tray, as JSON. */
let shownImages = "[]";

/** @param {{isRunning: boolean, isCompacting: boolean}} state */
export function setWork(state) {
  const isIdle = !state.isRunning && !state.isCompacting;
  if (isIdle && document.activeElement === stop) message.focus();
  stop.hidden = isIdle;
  message.placeholder = state.isRunning ? "Steer the run…" : "Ask CLAT…";
}

export function showDraft() {
  const { text, images } = draftOf(sessionId());
  if (message.value !== text) message.value = text;
  fitHeight(message);
  if (shownImages === JSON.stringify(images)) return;
  shownImages = JSON.stringify(images);
  redraw(tray, images.map(thumbnail), message);
}

/** @param {DraftImage} image */
function thumbnail(image) {
  const picture = el("img", { alt: image.name });
  picture.onload = () => URL.revokeObjectURL(picture.src);
  attempt(bytesOf(image)).then((bytes) => bytes && (picture.src = URL.createObjectURL(bytes)));
  const remove = button(icon("close"), () => detach(sessionId(), image));
  remove.ariaLabel = `Remove ${image.name}`;
  remove.dataset.key = image.id;
  return el("div", "draft", picture, remove);
}

function showHelp() {
  add(el("div", "shown", el("code", "hint", "/help"), draw(help())));
  follow();
}

/** @param {FileList | null | undefined} files */
function attachAll(files) {
  return attempt(attach(sessionId(), [...(files ?? [])]));
}

/** @param {DragEvent} event */
function canDrop(event) {
  return Boolean(event.dataTransfer?.types.includes("Files"));
}

watchDrafts((id) => id === sessionId() && showDraft());

form.onsubmit = (event) => {
  event.preventDefault();
  const [text, { images }] = [message.value.trim(), draftOf(sessionId())];
  if (!text && images.length === 0) return;
  // With a space before it, it is a message.
  const isLine = isCommand(message.value);
  dismiss();
  if (text === "/help") {
    changeDraft(sessionId(), { text: "" });
    return showHelp();
  }
  changeDraft(sessionId(), { text: "", images: [] });
  // The address may still lead to a search's hit.
  correct({ screen: "conversation", id: sessionId() });
  follow();
  if (isLine) runTyped(text, images);
  else send(sessionId(), { text, images });
};

message.onkeydown = (event) => {
  // Safari ends a composition before the Enter that ends it, and marks that key only by its code.
  if (event.isComposing || event.keyCode === 229) return;
  if (takeKey(event)) event.stopPropagation();
  else if (isSendKey(event)) form.requestSubmit();
  else if (event.key === "Escape" && !stop.hidden && !event.repeat) stop.click();
  else return;
  event.preventDefault();
};
message.oninput = () => {
  changeDraft(sessionId(), { text: message.value });
  complete();
};
message.onblur = dismiss;
message.onpaste = (event) => {
  const { files, types } = event.clipboardData ?? {};
  // A spreadsheet puts a picture of the cells beside their text.
  if (!files?.length || types?.includes("text/plain")) return;
  event.preventDefault();
  attachAll(files);
};

stop.onclick = () => attempt(callSession("run.cancel"));
byId("attach").onclick = () => picker.click();
picker.onchange = () => attachAll(picker.files).then(() => (picker.value = ""));

document.ondragover = (event) => {
  if (!canDrop(event)) return;
  event.preventDefault();
  form.classList.add("target");
};
document.ondragleave = () => form.classList.remove("target");
document.ondrop = (event) => {
  form.classList.remove("target");
  if (!canDrop(event)) return;
  event.preventDefault();
  // On the other screens nobody would see where it has gone.
  if (form.checkVisibility()) attachAll(event.dataTransfer?.files);
};
