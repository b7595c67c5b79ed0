// One comment under its line, being written or as written.

import { button, el, exact, fill, fitHeight, isSendKey, setText } from "../dom.js";
import { changeComment, removeComments } from "./comments.js";

/** @import {Comment} from "./comments.js" */

export class CommentBox {
  element = el("div", { className: "comment", role: "group" });
  #sessionId;
  #id;
  #leave;
  #isEditing = false;
  #place = el("div");
  #text = el("p", "verbatim grow");
  #field = el("textarea", { rows: 2, placeholder: "What should change here?", ariaLabel: "Comment" });

  /**
   * @param {string} sessionId
   * @param {Comment} comment
   * @param {() => void} leave puts the focus back on the comment's line
   */
  constructor(sessionId, comment, leave) {
    this.#sessionId = sessionId;
    this.#id = comment.id;
    this.#leave = leave;
    this.#field.oninput = () => changeComment(sessionId, comment.id, { text: this.#field.value });
    this.#field.onkeydown = (event) => {
      if (!isSendKey(event) && (event.key !== "Escape" || event.isComposing)) return;
      event.preventDefault();
      this.#finish();
    };
    this.#setEditing(!comment.text);
  }

  /**
   * @param {Comment} comment
   * @param {boolean} hasLine whether its line is still in the diff
   */
  show({ line, side, code, text }, hasLine) {
    const place = `${side === "old" ? "removed line" : "line"} ${line}`;
    this.element.ariaLabel = `Your comment on ${place}`;
    this.element.dataset.side = side;
    if (hasLine) fill(this.#place, el("small", {}, `On ${place}`));
    else fill(this.#place, el("small", {}, `It was on ${place}, which is no longer in the diff:`), el("code", "verbatim", exact(code)));
    setText(this.#text, exact(text));
    const isWrittenInAnotherTab = this.#field.value !== text;
    if (isWrittenInAnotherTab) this.#field.value = text;
    if (isWrittenInAnotherTab && !document.hasFocus()) this.#setEditing(false);
    if (this.#isEditing) fitHeight(this.#field);
  }

  edit() {
    this.#setEditing(true);
    fitHeight(this.#field);
    this.#field.focus();
  }

  #finish() {
    if (!this.#field.value.trim()) return this.#remove();
    this.#leave();
    this.#setEditing(false);
  }

  #remove() {
    this.#leave();
    removeComments(this.#sessionId, [this.#id]);
  }

  /** @param {boolean} isEditing */
  #setEditing(isEditing) {
    this.#isEditing = isEditing;
    const remove = button("Delete", () => this.#remove(), "quiet");
    if (isEditing) fill(this.element, this.#place, this.#field, el("div", "buttons", button("Done", () => this.#finish(), "primary"), remove));
    else fill(this.element, this.#place, el("div", "written", this.#text, button("Edit", () => this.edit(), "quiet"), remove));
  }
}
