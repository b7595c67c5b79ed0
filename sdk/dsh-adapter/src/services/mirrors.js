// `ctx.sessions` and `ctx.agents`: the run that is calling a tool, to look at and never to change.

import { PROVIDER } from "./model.js";

/** @import { Context } from "@deepseek-ai/cordis" */
/** @import { Agent } from "@deepseek-ai/dsh-agent" */
/** @import { Host } from "../host.js" */

/** DSH's services compare agents by identity. @type {WeakMap<object, Agent>} */
const agents = new WeakMap();

/** @param {Context} ctx @param {Host} host */
export function mirrors(ctx, host) {
  const list = () => [currentAgent(host)].filter((agent) => agent !== undefined);
  const get = (/** @type {string} */ id) => list().find((agent) => agent.id === id);
  ctx.provide("agents", {
    get,
    list,
    roots: list,
    currentInitiator: () => currentAgent(host),
    ...refusals("ctx.agents", ["create", "resume", "register", "enter", "announce", "setFactory"]),
  });
  ctx.provide("sessions", {
    get: (/** @type {string} */ id) => get(id)?.session,
    list: () => list().map((agent) => agent.session),
    ...refusals("ctx.sessions", ["create", "prepare", "enter", "announce", "flush", "fork"]),
  });
}

/** @param {Host} host */
export function currentAgent({ run }) {
  if (run && !agents.has(run)) agents.set(run, agentOf(run));
  return run && agents.get(run);
}

/** @param {NonNullable<Host["run"]>} run */
function agentOf({ session_id: id, project, model }) {
  const session = { id, header: Object.freeze({ version: 0, id, cwd: project }), ...refusals("session", ["append"]) };
  // An empty history would be believed.
  for (const name of ["events", "surface", "seq", "deriveMessages", "requestHeader", "requestContext"]) {
    Object.defineProperty(session, name, {
      get() {
        throw new Error(`session.${name} is not available: CLAT does not show a plugin the conversation. Take what is needed as a tool's argument.`);
      },
    });
  }
  const agent = {
    id,
    status: "running",
    options: Object.freeze({ provider: PROVIDER, model }),
    session: Object.freeze(session),
    ...refusals("agent", ["cancel", "send", "followup", "steer", "inject", "runMaintenance"]),
  };
  return /** @type {Agent} */ (/** @type {unknown} */ (Object.freeze(agent)));
}

/** @param {string} owner @param {string[]} methods */
function refusals(owner, methods) {
  const refusal = (/** @type {string} */ method) => () => {
    throw new Error(`${owner}.${method}() is refused: in CLAT, sessions and agents are read-only to a DSH plugin. One that changes them has to be rewritten as a CLAT component.`);
  };
  return Object.fromEntries(methods.map((method) => [method, refusal(method)]));
}
