import { z } from "zod";
import { messageOf } from "../errors.js";

/**
 * @template {z.ZodType} Schema
 * @param {string} origin For errors. @param {string} text @param {Schema} schema @returns {z.infer<Schema>}
 */
export function parseJson(origin, text, schema) {
  try {
    return schema.parse(JSON.parse(text));
  } catch (error) {
    const problem = error instanceof z.ZodError ? `has a mistake:\n${z.prettifyError(error)}` : `is not JSON: ${messageOf(error)}`;
    throw new Error(`${origin} ${problem}`, { cause: error });
  }
}

/** As a file holds it. @param {unknown} value */
export function printJson(value) {
  return `${JSON.stringify(value, null, 2)}\n`;
}
