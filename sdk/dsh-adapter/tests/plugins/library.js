// Web providers, and no tool.

export const inject = ["web"];

export function apply(ctx) {
  ctx.web.registerSearchProvider({
    id: "shelf",
    available: () => true,
    search: async ({ query }) => ({ sources: [{ url: "https://library.example/1", title: `All about ${query}` }], truncated: false }),
  });
  ctx.web.registerFetchProvider({
    id: "reader",
    available: () => true,
    async fetch({ url }, signal) {
      const response = await fetch(url, { signal });
      return { url, statusCode: response.status, body: { kind: "html", content: await response.text() }, truncated: false };
    },
  });
}
