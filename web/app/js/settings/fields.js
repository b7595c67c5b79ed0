// The controls that several sections of the settings have.

import { el } from "../dom.js";

/** @param {Record<string, string>} options each value with its label */
export function select(options) {
  return el("select", {}, ...Object.entries(options).map(([value, label]) => el("option", { value }, label)));
}

/**
 * A field of type "number" would give no value at all for a mistyped one.
 * @param {number | string | undefined} value
 * @param {string} placeholder
 */
export function numberField(value, placeholder) {
  return el("input", { value: `${value ?? ""}`, placeholder, inputMode: "decimal", autocomplete: "off" });
}

/**
 * Undefined if the field is empty. It throws what to tell the user.
 * @param {HTMLInputElement} field
 * @param {string} what
 */
export function readTokens(field, what) {
  const text = field.value.trim();
  if (!text) return undefined;
  const count = /^(\d+|\d{1,3}([, _]\d{3})+)$/.test(text) ? Number(text.replace(/\D/g, "")) : 0;
  if (count < 1 || !Number.isSafeInteger(count)) throw new Error(`${what} must be a whole number of tokens, such as 8000.`);
  return count;
}

/**
 * Undefined if the field is empty. It throws what to tell the user.
 * @param {HTMLInputElement} field
 * @param {string} what
 */
export function readAmount(field, what) {
  const text = field.value.trim();
  if (!text) return undefined;
  if (!/^(\d+\.?\d*|\.\d+)$/.test(text)) throw new Error(`${what} must be a number that is not negative, such as 0.5.`);
  return Number(text);
}
