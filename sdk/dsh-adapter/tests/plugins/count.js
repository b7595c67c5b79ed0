// A function, which needs the service of ./counter.js.

import { tool } from "./tool.js";

console.log("What a plugin prints is no message.");

export default function count(ctx) {
  ctx.tools.register(tool("count-up", () => ctx.counter.next()));
}
count.inject = ["tools", "counter"];
