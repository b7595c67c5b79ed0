// What Tencent's client puts in each request. Anything more, less or else is a fault.

const TRANSPORT = ["host", "connection", "content-length", "user-agent", "accept", "accept-encoding", "accept-language", "sec-fetch-mode"];
const SOME = /\S/;

const isUin = (value) => typeof value === "string" && /^(0|[1-9]\d*)$/.test(decoded(value)) && Number(decoded(value)) < 2 ** 32 && btoa(decoded(value)) === value;
const isChunk = (value) => typeof value === "string" && value.length > 0 && value.length <= 4000;
const decoded = (value) => Buffer.from(value, "base64").toString("latin1");

const APP = { "ilink-app-id": "bot", "ilink-app-clientversion": /^[1-9]\d*$/ };
const POST = { ...APP, "content-type": "application/json", authorizationtype: "ilink_bot_token", "x-wechat-uin": isUin };
const BASE_INFO = { channel_version: /^\d+\.\d+\.\d+$/, bot_agent: /^[\w.-]{1,32}\/[\w.+-]{1,32}$/ };

const bound = (body) => ({ method: "POST", headers: { ...POST, authorization: /^Bearer \S+$/ }, query: {}, body: { ...body, base_info: BASE_INFO } });

/** A shape is a value, a pattern, a predicate, or an object or array of shapes. A key that ends in `?` may be left out. */
const SHAPES = {
  "/ilink/bot/get_bot_qrcode": {
    method: "POST",
    headers: POST,
    query: { bot_type: "3" },
    body: { local_token_list: (list) => Array.isArray(list) && list.length <= 10 && list.every((token) => typeof token === "string") },
  },
  "/ilink/bot/get_qrcode_status": { method: "GET", headers: APP, query: { qrcode: SOME, "verify_code?": /^\S+$/ } },
  "/ilink/bot/getupdates": bound({ get_updates_buf: /^\S*$/ }),
  "/ilink/bot/sendmessage": bound({
    msg: {
      from_user_id: "",
      to_user_id: SOME,
      client_id: SOME,
      message_type: 2,
      message_state: 2,
      item_list: [{ type: 1, text_item: { text: isChunk } }],
      "context_token?": SOME,
      "run_id?": SOME,
    },
  }),
  "/ilink/bot/getconfig": bound({ ilink_user_id: SOME, "context_token?": SOME }),
  "/ilink/bot/sendtyping": bound({ ilink_user_id: SOME, typing_ticket: SOME, status: (status) => status === 1 || status === 2 }),
  "/ilink/bot/msg/notifystart": bound({}),
  "/ilink/bot/msg/notifystop": bound({}),
  "/c2c/download": { method: "GET", headers: {}, query: { encrypted_query_param: SOME } },
};

/** The first way in which a request departs from Tencent's, if there is one. */
export function faultOf({ path, method, headers, query, body }) {
  if (!SHAPES[path]) return "there is no such path";
  const chosen = Object.fromEntries(Object.entries(headers).filter(([name]) => !TRANSPORT.includes(name)));
  const [fault] = differences({ method, headers: chosen, query, ...(body !== undefined && { body }) }, SHAPES[path], "request");
  if (fault || !body?.base_info) return fault;
  const packed = body.base_info.channel_version.split(".").reduce((sum, part) => sum * 256 + (part & 255), 0);
  if (headers["ilink-app-clientversion"] !== String(packed)) return "ilink-app-clientversion is not channel_version";
}

function* differences(value, shape, place) {
  if (typeof shape !== "object" || shape instanceof RegExp) {
    if (!fits(value, shape)) yield `${place} is ${JSON.stringify(value)}`;
  } else if (typeof value !== "object" || value === null || Array.isArray(value) !== Array.isArray(shape)) {
    yield `${place} is ${JSON.stringify(value)}`;
  } else {
    for (const [key, inner] of Object.entries(shape)) {
      const name = key.replace(/\?$/, "");
      if (name in value) yield* differences(value[name], inner, `${place}.${name}`);
      else if (name === key) yield `${place}.${name} is missing`;
    }
    for (const name of Object.keys(value)) if (!(name in shape || `${name}?` in shape)) yield `${place}.${name} is unknown`;
  }
}

function fits(value, shape) {
  if (shape instanceof RegExp) return typeof value === "string" && shape.test(value);
  return shape instanceof Function ? shape(value) : value === shape;
}
