// A Service class.

import { Service } from "@deepseek-ai/cordis";
import z from "@deepseek-ai/schemastery";

export default class Counter extends Service {
  static Config = z.object({ start: z.number().default(0), step: z.number().default(1) });

  constructor(ctx, { start, step }) {
    super(ctx, "counter");
    Object.assign(this, { count: start, step });
  }

  next() {
    return (this.count += this.step);
  }
}
