// One file of the review. It is only a heading until its diff is given to it.

import { button, el, exact, fill } from "../dom.js";
import { keepingFocus, keyed, redraw } from "../focus.js";
import { icon } from "../icons.js";
import { counted, sentence } from "../words.js";
import { CommentBox } from "./comment-box.js";
import { addComment, changeComment, commentsOf, lineOf, placeOf } from "./comments.js";
import { lineAt, neighbour, rowsOf } from "./lines.js";

/** @import {FileDiff, Hunk, Line} from "../types.js" */

/** More lines than this are drawn only on request, as those of a lock file would be. */
const PAGE_LINES = 500;

export class FileSection {
  /** Whether its diff has to be asked for, once it is near the view. */
  isStale = true;
  #sessionId;
  #revert;
  /** @type {FileDiff | undefined} */
  #diff;
  /** What is drawn, as JSON. */
  #drawn = "";
  #isSplit = false;
  #limit = PAGE_LINES;
  #facts = el("span", "facts");
  #controls = el("span");
  #body = el("div", "body pending");
  #orphans = el("div");
  /** @type {Map<Line, HTMLElement>} */
  #rows = new Map();
  /** @type {Map<string, CommentBox>} */
  #boxes = new Map();

  /**
   * @param {string} sessionId
   * @param {string} path
   * @param {(path: string, hunk?: string) => void} revert
   */
  constructor(sessionId, path, revert) {
    this.#sessionId = sessionId;
    this.path = path;
    this.#revert = revert;
    this.heading = el("button", { type: "button", className: "fold", ariaExpanded: "true" }, el("span", {}, exact(path)));
    this.heading.onclick = () => this.setFolded(!this.#body.hidden);
    this.element = el("section", "file", el("div", "bar", el("h2", "grow", this.heading), this.#facts, this.#controls), this.#body);
    this.#body.onclick = ({ target }) => this.#comment(lineAt(target));
    this.#body.onkeydown = (event) => this.#move(event);
    this.#body.addEventListener("focusin", ({ target }) => lineAt(target) && this.#makeTabStop(/** @type {HTMLElement} */ (target)));
  }

  /** @param {boolean} isFolded */
  setFolded(isFolded) {
    this.#body.hidden = isFolded;
    this.heading.ariaExpanded = `${!isFolded}`;
    // Its heading may have been stuck to the top, far below where the file begins.
    if (isFolded) this.element.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {FileDiff | undefined} diff undefined if the file no longer differs
   * @param {boolean} hasRoom for two sides
   */
  show(diff, hasRoom) {
    const json = JSON.stringify(diff ?? null);
    if (json === this.#drawn) return this.layOut(hasRoom);
    [this.#drawn, this.#diff, this.#isSplit] = [json, diff, hasRoom];
    const counts = diff && diff.hunks.length > 0 ? [el("span", "good", `+${diff.added}`), el("span", "bad", `−${diff.removed}`)] : [];
    fill(this.#facts, ...(diff?.remarks ?? []).map((remark) => el("span", "badge", exact(remark))), ...counts);
    redraw(this.#controls, diff ? [this.#revertButton("Revert file", `Revert file ${exact(this.path)}`)] : [], this.heading);
    this.#followLines();
    this.#draw();
  }

  /** @param {string} problem */
  fail(problem) {
    if (!this.#drawn) fill(this.#body, el("p", "remark problem", exact(sentence(problem))));
  }

  /** @param {boolean} hasRoom for two sides */
  layOut(hasRoom) {
    if (hasRoom === this.#isSplit) return;
    this.#isSplit = hasRoom;
    if (this.#drawn) this.#draw();
  }

  /** Puts each comment under its line, or at the top if that line is gone. */
  showComments() {
    if (!this.#drawn) return;
    const comments = this.#comments();
    for (const [id, box] of this.#boxes) {
      if (comments.some((comment) => comment.id === id)) continue;
      box.element.remove();
      this.#boxes.delete(id);
    }
    const lines = this.#lines();
    for (const comment of comments) {
      const line = lineOf(comment, lines);
      const box = this.#boxes.get(comment.id) ?? new CommentBox(this.#sessionId, comment, () => this.#focusLineOf(comment.id));
      this.#boxes.set(comment.id, box);
      const row = line && this.#rows.get(line);
      const isPlaced = this.#body.contains(box.element);
      if (!isPlaced && row) placeUnder(row, box.element);
      else if (!isPlaced) this.#orphans.append(box.element);
      box.show(comment, line !== undefined);
    }
  }

  #lines() {
    return this.#diff?.hunks.flatMap((hunk) => hunk.lines) ?? [];
  }

  #comments() {
    return commentsOf(this.#sessionId).filter(({ path }) => path === this.path);
  }

  /** A comment whose line has moved takes the new number, since that is what the model is told. */
  #followLines() {
    const lines = this.#lines();
    for (const comment of this.#comments()) {
      const line = lineOf(comment, lines);
      if (!line) continue;
      this.#limit = Math.max(this.#limit, lines.indexOf(line) + 1);
      if (placeOf(line).line !== comment.line) changeComment(this.#sessionId, comment.id, placeOf(line));
    }
  }

  #draw() {
    const change = () => {
      this.#rows.clear();
      fill(this.#body, fill(this.#orphans), ...this.#content());
      this.#body.classList.remove("pending");
      this.#makeTabStop(this.#body.querySelector(".number"));
      this.showComments();
    };
    keepingFocus(this.#body, change, this.heading);
  }

  #content() {
    if (!this.#diff) return [el("p", "remark", "This file no longer differs.")];
    if (this.#diff.hunks.length === 0) return [el("p", "remark", "There are no lines to show.")];
    const lines = this.#lines();
    // A new or a deleted file would leave one side empty.
    const isSplit = this.#isSplit && lines.some(({ kind }) => kind !== lines[0].kind);
    const parts = [];
    let room = this.#limit;
    for (const hunk of this.#diff.hunks) {
      if (room > 0) parts.push(this.#hunk(hunk, room, isSplit));
      room -= hunk.lines.length;
    }
    const showMore = () => {
      this.#limit *= 4;
      this.#draw();
    };
    return room >= 0 ? parts : [...parts, button(`Show more of the other ${counted(-room, "line")}`, showMore, "quiet rest")];
  }

  /**
   * @param {Hunk} hunk
   * @param {number} limit
   * @param {boolean} isSplit
   */
  #hunk({ id, lines }, limit, isSplit) {
    const rows = rowsOf(lines.slice(0, limit), isSplit);
    for (const row of rows) {
      for (const line of row.lines) this.#rows.set(line, row.element);
    }
    const range = rangeOf(lines);
    // With one hunk, reverting the file is the same.
    const heading = this.#diff?.hunks.length !== 1 && el("div", "bar", el("span", "grow", sentence(range)), this.#revertButton("Revert hunk", `Revert hunk at ${range}`, id));
    return el("div", isSplit ? "hunk split" : "hunk", heading, ...rows.map(({ element }) => element));
  }

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} [hunk]
   */
  #revertButton(label, name, hunk) {
    const control = keyed(hunk ?? "file", el("button", { type: "button", className: "quiet revert", ariaLabel: name, title: label }, icon("undo"), el("span", {}, label)));
    // By the second click of a double one, another hunk may have taken this one's place.
    control.onclick = ({ detail }) => detail < 2 && this.#revert(this.path, hunk);
    return control;
  }

  /** @param {Line | undefined} line */
  #comment(line) {
    if (!line) return;
    const lines = this.#lines();
    const id = this.#comments().find((comment) => lineOf(comment, lines) === line)?.id ?? addComment(this.#sessionId, this.path, line, lines);
    this.#boxes.get(id)?.edit();
  }

  /** @param {string} id */
  #focusLineOf(id) {
    const comment = this.#comments().find((each) => each.id === id);
    const line = comment && lineOf(comment, this.#lines());
    const numbers = [...((line && this.#rows.get(line)?.querySelectorAll("button")) ?? [])];
    (numbers.findLast((number) => lineAt(number) === line) ?? this.heading).focus({ preventScroll: true });
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    if (!lineAt(event.target) || !event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
    const next = neighbour(this.#body, /** @type {HTMLElement} */ (event.target), event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  /**
   * Tab stops at one line of a file, and the arrow keys go on from there.
   * @param {HTMLElement | null} number
   */
  #makeTabStop(number) {
    this.#body.querySelector(".number[tabindex='0']")?.setAttribute("tabindex", "-1");
    if (number) number.tabIndex = 0;
  }
}

/**
 * After the comments that the row has already.
 * @param {Element} row
 * @param {HTMLElement} comment
 */
function placeUnder(row, comment) {
  let last = row;
  while (last.nextElementSibling?.matches(".comment")) last = last.nextElementSibling;
  last.after(comment);
}

/** @param {Line[]} lines */
function rangeOf(lines) {
  const kept = lines.flatMap((line) => line.new ?? []);
  const numbers = kept.length > 0 ? kept : lines.flatMap((line) => line.old ?? []);
  return numbers.length > 1 ? `lines ${numbers[0]}–${numbers.at(-1)}` : `line ${numbers[0]}`;
}
