// The details of the session: its context, its spending, its files and its outline.

import { addressOf } from "./address.js";
import { callSession, sessionId } from "./current.js";
import { attempt } from "./dialog.js";
import { button, byId, el, exact, fileName, fill } from "./dom.js";
import { keyed, redraw } from "./focus.js";
import { closeDrawers } from "./layout.js";
import { showInReview } from "./review/review.js";
import { reveal } from "./transcript.js";
import { cost, counted, short } from "./words.js";

/** @import {ChangedFile, Info, OutlineRow} from "./types.js" */

const OUTLINE_PAGE = 40;
const MAX_FILES = 30;

/** @param {Info} info */
export function showUsage({ context, session: { usage } }) {
  const { instructions, tools, history, images, window } = context;
  const used = instructions + tools + history + images;
  const parts = { Instructions: instructions, Tools: tools, Conversation: history, Images: images };
  fill(byId("context"), figure(`${Math.round((100 * used) / window)}%`, `${short(used)} of ${short(window)} tokens`), ...chart(parts, window));

  const [cached, total] = [usage.cached_input_tokens ?? 0, usage.input_tokens + usage.output_tokens];
  const dollars = cost(usage);
  const heading = dollars ? figure(dollars, `${short(total)} tokens`) : figure(short(total), "tokens");
  fill(byId("spending"), heading, ...chart({ Input: usage.input_tokens - cached, "Cached input": cached, Output: usage.output_tokens }, total));
}

/** @param {ChangedFile[]} files */
export function showChanges(files) {
  const row = (/** @type {ChangedFile} */ { path, is_new, is_deleted }) => {
    const kind = is_new ? el("small", "good", "new") : is_deleted ? el("small", "bad", "deleted") : el("small", {}, "edited");
    return el("li", {}, keyed(path, fill(button("", () => showInReview(path), "row"), fileName(path), kind)));
  };
  const review = addressOf({ screen: "review", id: sessionId() });
  const rest = files.length > MAX_FILES ? [el("li", {}, el("a", { href: review }, el("small", {}, `Review all ${counted(files.length, "file")}`)))] : [];
  redraw(byId("changes"), [...files.slice(0, MAX_FILES).map(row), ...rest], byId("compact"));
}

/** @param {OutlineRow[]} outline */
export function showOutline(outline, limit = OUTLINE_PAGE) {
  const prompts = outline.filter((row) => row.role === "user");
  const row = (/** @type {OutlineRow} */ { seq, preview }) => el("li", {}, keyed(`${seq}`, button(el("span", "cut", exact(preview) || "An image"), () => scrollTo(seq))));
  const earlier = keyed(`earlier than ${prompts.length}`, button(el("small", {}, "Show earlier"), () => showOutline(outline, limit * 5)));
  redraw(byId("outline"), [...(prompts.length > limit ? [el("li", {}, earlier)] : []), ...prompts.slice(-limit).map(row)]);
}

/** @param {number} seq */
function scrollTo(seq) {
  closeDrawers();
  reveal(seq);
}

/**
 * @param {string} number
 * @param {string} caption
 */
function figure(number, caption) {
  return el("p", "figure", el("strong", {}, number), el("small", {}, caption));
}

/**
 * A bar and its legend.
 * @param {Record<string, number>} parts
 * @param {number} whole
 */
function chart(parts, whole) {
  const present = Object.entries(parts).map(([name, tokens], index) => ({ name, tokens, colour: `part${index}` })).filter(({ tokens }) => tokens > 0);
  const segments = present.map(({ tokens, colour }) => {
    const segment = el("span", colour);
    segment.style.width = `${(100 * tokens) / whole}%`;
    return segment;
  });
  const rows = present.map(({ name, tokens, colour }) => el("li", {}, el("span", `swatch ${colour}`), el("span", "grow", name), short(tokens)));
  return [el("div", "meter", ...segments), el("ul", "legend", ...rows)];
}

byId("compact").onclick = () => {
  closeDrawers();
  attempt(callSession("session.compact"));
};
