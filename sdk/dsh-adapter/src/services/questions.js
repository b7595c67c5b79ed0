// `ctx.userQuestions`, as MCP elicitation.

import { UserQuestionError, UserQuestionService } from "@deepseek-ai/dsh-user-questions";
import { z } from "zod";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { AskUserQuestionItem as Question } from "@deepseek-ai/dsh-user-questions" */
/** @import { Host } from "../host.js" */

/** A form has 16 fields, and a question takes up to two. */
const QUESTIONS_PER_FORM = 8;

const Elicited = z.object({
  action: z.enum(["accept", "decline", "cancel"]),
  content: z.record(z.string(), z.union([z.string(), z.array(z.string())])).nullish(),
});

export class Questions extends UserQuestionService {
  /** @param {Context} ctx @param {Host} host */
  constructor(ctx, host) {
    super(ctx);
    this.registerProvider({
      async ask({ questions, signal }) {
        const answers = [];
        for (let start = 0; start < questions.length; start += QUESTIONS_PER_FORM) {
          answers.push(...(await askForm(host, questions.slice(start, start + QUESTIONS_PER_FORM), signal)));
        }
        return { answers };
      },
    });
  }
}

/** @param {Host} host @param {Question[]} questions @param {AbortSignal} [signal] */
async function askForm(host, questions, signal) {
  const form = {
    message: questions.map(wording).join("\n\n"),
    requestedSchema: { type: "object", properties: Object.fromEntries(questions.flatMap(fields)) },
  };
  const { action, content } = await host.request("elicitation/create", form, Elicited, signal);
  if (action === "decline") throw new UserQuestionError("The user declined to answer.", "ASK_CANCELLED");
  if (action === "cancel") throw new UserQuestionError("Nobody answered the question. Go on without an answer.", "ASK_CANCELLED");
  return questions.map(({ id, options = [] }, index) => {
    const [picked, custom] = [[content?.[`${index}_choice`]].flat(), content?.[`${index}_text`]];
    const selected = options.filter((_, option) => picked.includes(String(option + 1))).map(({ label }) => label);
    return { id, selected, ...(typeof custom === "string" && { custom }) };
  });
}

/** @param {Question} question */
function wording({ header, question, detail, options = [] }) {
  const choices = options.map(({ label, description }, index) => `${index + 1}. ${label}${description ? `: ${description}` : ""}`);
  return [header ? `${header}: ${question}` : question, detail, ...choices].filter(Boolean).join("\n");
}

/**
 * DSH always lets a person skip a question or answer in their own words, so no field is required.
 * A choice goes by its number, as a label with a comma could not be typed into a list.
 * @param {Question} question @param {number} index @returns {[string, object][]}
 */
function fields({ question: title, options = [], multiSelect }, index) {
  if (options.length === 0) return [[`${index}_text`, { type: "string", title }]];
  const choices = options.map(({ label }, option) => ({ const: String(option + 1), title: label }));
  return [
    [`${index}_choice`, multiSelect ? { type: "array", title, items: { anyOf: choices } } : { type: "string", title, oneOf: choices }],
    [`${index}_text`, { type: "string", title: "In your own words" }],
  ];
}
