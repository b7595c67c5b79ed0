/** @typedef {import("./effects.js").Effect} Effect */
/** @typedef {import("./load.js").Entry} Entry */
/** @typedef {import("./serve.js").Options} Options */
/** @typedef {import("./survey.js").Survey} Survey */

export { serve } from "./serve.js";
export { survey } from "./survey.js";
