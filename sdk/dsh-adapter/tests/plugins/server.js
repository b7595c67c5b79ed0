// A server that uses the library, with a plugin that leaves a note when it is unloaded.

import { writeFileSync } from "node:fs";
import { serve } from "clat-dsh-adapter";
import { tool } from "./tool.js";

const plugin = {
  inject: ["tools"],
  apply(ctx, { note }) {
    ctx.tools.register(tool("where", (_, { agent }) => agent.session.header.cwd));
    ctx.effect(() => () => writeFileSync(note, "unloaded"));
  },
};

await serve({ name: "own", version: "1.0.0", plugins: { own: { plugin, config: { note: process.env.NOTE } } }, effects: { where: "read" } });
