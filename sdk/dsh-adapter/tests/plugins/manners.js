// An object, with a prompt, an optional part and a listener.

export default {
  inject: ["systemPrompt"],
  apply(ctx) {
    ctx.systemPrompt.variable("tone", () => "politely");
    ctx.systemPrompt.section({ name: "second", order: 2, text: () => "Then use count-up." });
    ctx.systemPrompt.section({ name: "first", order: 1, text: "Answer {{tone}}." });
    ctx.systemPrompt.context({ name: "weather", order: 1, text: "It is raining." });
    ctx.inject(["commands"], (inner) => inner.commands.register({ name: "manners" }));
    ctx.on("agent/pre-step", (_, next) => next());
  },
};
