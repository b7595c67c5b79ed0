// WeChat's iLink service on loopback, with the phones behind it.
//
// It refuses what Tencent's client would not send, and a refusal fails the test. Its answers are as
// awkward as that client allows. No live service was seen: that an older cursor brings its messages
// again, and that a repeated `client_id` is shown once, are assumptions.

import assert from "node:assert/strict";
import { createCipheriv, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";

import { faultOf } from "./wire.js";

export const BOT = "0a1b2c3d4e5f@im.bot";
export const OWNER = "owner@im.wechat";
export const DIGITS = "42";
export const KEY_FORMS = ["aeskey", "raw", "hex", "none"];

const HOLD_MS = 1000;
const STALE = { errcode: -14, errmsg: "session timeout" };

/** It survives a query only if it is percent-encoded. */
const opaque = () => `+/${randomBytes(8).toString("hex")}A=`;

class Refusal extends Error {}

function demand(condition, fault) {
  if (!condition) throw new Refusal(fault);
}

export class ILink {
  /** Each request as `{name, query, body, answer}`, and each refusal as a text. */
  requests = [];
  refused = [];
  /** What the phones show, as `{to, text, client_id, context_token}`. */
  sent = [];
  /** What the next status polls say, before `wait`. */
  statuses = [];
  /** By a request's name, an answer or an HTTP status to give instead of acting on it. */
  failing = {};
  token;

  #server = createServer((request, response) => this.#serve(request, response));
  #hooks = [];
  #held = new Set();
  #logins = new Map();
  #staleTokens = new Set();
  #inbox = [];
  #cursors = new Map();
  #owners = new Map();
  #files = new Map();
  #uins = [];
  // Past a signed 64-bit integer, and so dense that neighbours are one float.
  #lastId = 2n ** 64n - 1_000_000n;

  static async start(test) {
    const ilink = new ILink();
    await once(ilink.#server.listen(0, "127.0.0.1"), "listening");
    ilink.url = `http://127.0.0.1:${ilink.#server.address().port}`;
    test.after(() => {
      ilink.#server.close().closeAllConnections();
      ilink.#wake();
      assert.deepEqual(ilink.refused, []);
    });
    return ilink;
  }

  /** Begins a binding with nothing in its inbox, as a confirmed login does. */
  bind() {
    this.revoke();
    this.#inbox = [];
    this.#cursors = new Map([["", 0]]);
    return (this.token = `${BOT}:${randomBytes(16).toString("hex")}`);
  }

  revoke() {
    this.#staleTokens.add(this.token);
    this.token = undefined;
    this.#wake();
  }

  /** A user sends texts and items as one message. */
  say(user, content, fields = {}) {
    const message = {
      seq: this.#inbox.length + 1,
      message_id: ++this.#lastId,
      from_user_id: user,
      to_user_id: BOT,
      client_id: opaque(),
      create_time_ms: Date.now(),
      session_id: "",
      group_id: "",
      message_type: 1,
      message_state: 2,
      context_token: this.#issue("context", user),
      item_list: [content].flat().map((item) => (typeof item === "string" ? { type: 1, text_item: { text: item } } : item)),
      ...fields,
    };
    this.#inbox.push(message);
    this.#wake();
    return message;
  }

  /** Puts an image on the CDN, and gives the item that names it. */
  image(bytes, { keyForm = "aeskey", fullUrl = false } = {}) {
    const [key, name] = [randomBytes(16), opaque()];
    const cipher = createCipheriv("aes-128-ecb", key, null);
    const stored = keyForm === "none" ? bytes : Buffer.concat([cipher.update(bytes), cipher.final()]);
    this.#files.set(name, stored);
    // Where one field wins over another, the loser is wrong, so that a client which takes it fails.
    const aes_key = { aeskey: randomBytes(16), raw: key, hex: Buffer.from(key.toString("hex")) }[keyForm]?.toString("base64");
    const full_url = fullUrl ? `${this.url}/c2c/download?encrypted_query_param=${encodeURIComponent(name)}` : undefined;
    const media = { encrypt_query_param: fullUrl ? opaque() : name, aes_key, encrypt_type: 1, full_url };
    return { type: 2, image_item: { media, aeskey: keyForm === "aeskey" ? key.toString("hex") : undefined, mid_size: stored.length } };
  }

  textsTo(user) {
    return this.sent.filter(({ to }) => to === user).map(({ text }) => text);
  }

  named(name) {
    return this.requests.filter((request) => request.name === name);
  }

  /**
   * Runs `act` once, for the first request of this name that `matches`, and resolves after it. The request waits at
   * `moment`: "received" (not yet acted on), "answering" or "answered". `act` may call its `drop()` to end it there.
   */
  at(moment, name, act, matches = () => true) {
    return new Promise((resolve) => this.#hooks.push({ moment, name, matches, act, resolve }));
  }

  async #reach(moment, request) {
    const index = this.#hooks.findIndex((hook) => hook.moment === moment && hook.name === request.name && hook.matches(request));
    if (index < 0) return;
    const [{ act, resolve }] = this.#hooks.splice(index, 1);
    await act(request);
    resolve();
  }

  async #serve(incoming, response) {
    const { pathname: path, searchParams } = new URL(incoming.url, this.url);
    const { method, headers } = incoming;
    const request = { name: path.split("/").at(-1), path, method, headers, query: Object.fromEntries(searchParams), drop: () => response.destroy() };
    // A client that is killed halfway through a request has done no wrong.
    const text = await readText(incoming).catch(request.drop);
    if (response.destroyed) return;
    try {
      if (text) request.body = JSON.parse(text);
      this.requests.push(request);
      this.#check(request);
      await this.#reach("received", request);
      if (response.destroyed) return;
      request.answer = this.failing[request.name] ?? (await this.#answer(request));
      await this.#reach("answering", request);
      if (response.destroyed) return;
      await write(response, request.answer);
      await this.#reach("answered", request);
    } catch (error) {
      this.refused.push(`${request.name}: ${error instanceof Refusal ? error.message : error.stack}`);
      if (!response.headersSent) response.writeHead(400).end(error.message);
    }
  }

  #check(request) {
    const fault = faultOf(request);
    demand(!fault, fault);
    if (request.method !== "POST") return;
    this.#uins = [request.headers["x-wechat-uin"], ...this.#uins.slice(0, 2)];
    demand(this.#uins.length < 3 || new Set(this.#uins).size > 1, "x-wechat-uin never changes");
  }

  #answer({ name, headers, query, body }) {
    if (name === "get_bot_qrcode") return this.#newLogin(body);
    if (name === "get_qrcode_status") return this.#loginStatus(query);
    if (name === "download") return this.#files.get(query.encrypted_query_param) ?? 404;
    const token = headers.authorization.slice("Bearer ".length);
    if (this.#staleTokens.has(token)) return STALE;
    demand(token === this.token, "the token was never issued");
    if (name === "getupdates") return this.#updates(token, body.get_updates_buf);
    if (name === "sendmessage") return this.#deliver(body.msg);
    if (name === "getconfig") {
      this.#checkIssued("context", body.context_token, body.ilink_user_id);
      return { ret: 0, typing_ticket: this.#issue("ticket", body.ilink_user_id) };
    }
    if (name === "sendtyping") this.#checkIssued("ticket", body.typing_ticket, body.ilink_user_id);
    return { ret: 0 };
  }

  #newLogin({ local_token_list }) {
    const qrcode = opaque();
    this.#logins.set(qrcode, { isKnown: local_token_list.includes(this.token), isOver: false });
    return { qrcode, qrcode_img_content: `${this.url}/scan/${this.#logins.size}` };
  }

  #loginStatus({ qrcode, verify_code }) {
    const login = this.#logins.get(qrcode);
    demand(login, "the qrcode was never issued");
    if (login.isOver) return { status: "expired" };
    if (this.statuses[0] === "need_verifycode") {
      if (verify_code !== DIGITS) return { status: "need_verifycode" };
      this.statuses[0] = "scaned";
    }
    const status = this.statuses.shift() ?? "wait";
    login.isOver = ["expired", "verify_code_blocked", "binded_redirect", "confirmed"].includes(status);
    if (status === "scaned_but_redirect") return { status, redirect_host: new URL(this.url).host };
    if (status !== "confirmed") return { status };
    if (login.isKnown) return { status: "binded_redirect" };
    return { status, bot_token: this.bind(), ilink_bot_id: BOT, ilink_user_id: OWNER, baseurl: this.url };
  }

  async #updates(token, cursor) {
    const from = this.#cursors.get(cursor);
    demand(from !== undefined, "the cursor was never issued");
    if (from === this.#inbox.length) await this.#hold();
    if (token !== this.token) return STALE;
    // An empty cursor in an answer means that the old one stands.
    if (from === this.#inbox.length) return { get_updates_buf: "" };
    const next = opaque();
    this.#cursors.set(next, this.#inbox.length);
    return { ret: 0, msgs: this.#inbox.slice(from), get_updates_buf: next, longpolling_timeout_ms: 35_000 };
  }

  #deliver({ to_user_id: to, client_id, context_token, item_list: [{ text_item: { text } }] }) {
    this.#checkIssued("context", context_token, to);
    const earlier = this.sent.find((message) => message.client_id === client_id);
    if (earlier) demand(earlier.to === to && earlier.text === text, "the client_id is another message's");
    else this.sent.push({ to, text, client_id, context_token });
    return { message_id: ++this.#lastId };
  }

  #issue(kind, user) {
    const value = opaque();
    this.#owners.set(kind + value, user);
    return value;
  }

  #checkIssued(kind, value, user) {
    demand(value === undefined || this.#owners.get(kind + value) === user, `the ${kind} was not issued to ${user}`);
  }

  async #hold() {
    const { promise, resolve } = Promise.withResolvers();
    const timer = setTimeout(resolve, HOLD_MS);
    this.#held.add(resolve);
    await promise;
    this.#held.delete(resolve);
    clearTimeout(timer);
  }

  #wake() {
    this.#held.forEach((resolve) => resolve());
  }
}

function write(response, answer) {
  const closed = once(response, "close");
  if (typeof answer === "number") response.writeHead(answer).end();
  else if (Buffer.isBuffer(answer)) response.end(answer);
  else response.end(JSON.stringify(answer, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(String(value)) : value)));
  return closed;
}
