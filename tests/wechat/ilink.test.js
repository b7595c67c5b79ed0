// The loopback service is only worth testing against if Tencent's own client agrees with it.

import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { test } from "node:test";

import { until } from "../../web/tests/kit.js";
import { BOT, DIGITS, ILink, KEY_FORMS, OWNER } from "./ilink.js";
import { confine, load } from "./tencent.js";

const api = await load("api/api");
const accounts = await load("auth/accounts");
const { isSessionPaused } = await load("api/session-guard");
const { startWeixinLoginWithQr, waitForWeixinLogin } = await load("auth/login-qr");
const { downloadMediaFromItem } = await load("media/media-download");
const { weixinMessageToMsgContext } = await load("messaging/inbound");
const { sendMessageWeixin } = await load("messaging/send");
const { monitorWeixinProvider } = await load("monitor/monitor");

const [ALICE, BOB] = ["alice@im.wechat", "bob@im.wechat"];

async function start(t) {
  const ilink = await ILink.start(t);
  return { ilink, origins: confine(t, ilink), bot: { baseUrl: ilink.url, token: ilink.bind() } };
}

/** The login talks to a terminal: it gets the next of `lines` at each prompt, and its text is kept from the test runner. */
async function logIn(t, ...lines) {
  const [keyboard, write] = [new PassThrough(), process.stdout.write.bind(process.stdout)];
  t.mock.getter(process, "stdin", () => keyboard);
  t.mock.method(process.stdout, "write", (text, ...rest) => {
    if (typeof text !== "string") return write(text, ...rest);
    return text.endsWith("：") ? keyboard.write(`${lines.shift()}\n`) : true;
  });
  const { sessionKey, qrcodeUrl } = await startWeixinLoginWithQr({});
  return { qrcodeUrl, ...(await waitForWeixinLogin({ sessionKey, timeoutMs: 30_000 })) };
}

test("a login waits, follows a redirect, asks for digits until they are right, and is confirmed", async (t) => {
  const { ilink, origins } = await start(t);
  ilink.statuses = ["wait", "scaned_but_redirect", "need_verifycode", "confirmed"];
  const login = await logIn(t, "7", DIGITS);
  assert.deepEqual([login.connected, login.botToken, login.accountId, login.userId, login.baseUrl], [true, ilink.token, BOT, OWNER, ilink.url]);
  assert.equal(login.qrcodeUrl, ilink.requests[0].answer.qrcode_img_content);
  assert.deepEqual(
    ilink.named("get_qrcode_status").map(({ query, answer }) => `${query.verify_code ?? "-"} ${answer.status}`),
    ["- wait", "- scaned_but_redirect", "- need_verifycode", "7 need_verifycode", `${DIGITS} scaned`, "- confirmed"],
  );
  assert.deepEqual([...new Set(origins)], [accounts.DEFAULT_BASE_URL, ilink.url.replace("http:", "https:")]);
});

test("an expired or blocked code is replaced, and a known token is told that it is bound", async (t) => {
  const { ilink, bot } = await start(t);
  accounts.saveWeixinAccount("known", { token: bot.token });
  accounts.registerWeixinAccountId("known");
  ilink.statuses = ["expired", "verify_code_blocked", "confirmed"];
  const login = await logIn(t);
  assert.deepEqual([login.connected, login.alreadyConnected, ilink.token], [false, true, bot.token]);
  assert.equal(ilink.named("get_bot_qrcode").length, 3);
});

test("the polling loop reads exact ids, keeps its cursor over an empty batch, and knows a stale token", async (t) => {
  const { ilink, bot } = await start(t);
  const [taken, errors, abort, accountId] = [[], [], new AbortController(), randomUUID()];
  t.after(() => abort.abort());
  const channelRuntime = { take: (message, { typingTicket }) => taken.push({ ...message, typingTicket }) };
  const loop = monitorWeixinProvider({ ...bot, accountId, channelRuntime, abortSignal: abort.signal, runtime: { error: (text) => errors.push(text) } });
  const said = [ilink.say(ALICE, "one"), ilink.say(BOB, "two")];
  await until(() => ilink.named("getupdates").some(({ answer }) => answer?.get_updates_buf === ""));
  said.push(ilink.say(ALICE, "three"));
  await until(() => taken.length >= 3);
  ilink.revoke();
  await until(() => isSessionPaused(accountId));
  abort.abort();
  await loop;
  assert.deepEqual(errors, []);
  assert.deepEqual(taken.map((message) => message.message_id), said.map((message) => String(message.message_id)));
  assert.equal(Number(said[0].message_id), Number(said[1].message_id));
  assert.equal(taken[1].typingTicket, ilink.named("getconfig")[1].answer.typing_ticket);
});

test("ids are bare numbers, and an older cursor brings its messages again", async (t) => {
  const { ilink, bot } = await start(t);
  const poll = (get_updates_buf) => api.getUpdates({ ...bot, get_updates_buf });
  const { message_id } = ilink.say(ALICE, "one");
  const first = await poll("");
  const held = poll(first.get_updates_buf);
  await ilink.at("received", "getupdates", () => ilink.say(ALICE, "two"));
  const second = await held;
  assert.deepEqual(second.msgs.map((message) => message.seq), [2]);
  assert.deepEqual((await poll("")).msgs, [...first.msgs, ...second.msgs]);
  const body = JSON.stringify({ get_updates_buf: "", base_info: api.buildBaseInfo() });
  assert.ok((await api.apiPostFetch({ ...bot, endpoint: "ilink/bot/getupdates", body })).includes(`"message_id":${message_id},`));
});

test("texts, transcripts and quotes are read as they were meant", async (t) => {
  const { ilink, bot } = await start(t);
  const ref_msg = { svr_id: 2n ** 64n - 1n, message_item: { type: 1, text_item: { text: "Earlier" } } };
  const said = ilink.say(ALICE, "你好");
  ilink.say(ALICE, { type: 3, voice_item: { text: "Spoken" } });
  ilink.say(ALICE, { type: 1, text_item: { text: "Why?" }, ref_msg });
  const [text, voice, quote] = (await api.getUpdates(bot)).msgs.map((message) => weixinMessageToMsgContext(message, BOT));
  assert.deepEqual([text.Body, text.From, text.context_token, text.Timestamp], ["你好", ALICE, said.context_token, said.create_time_ms]);
  assert.deepEqual([voice.Body, quote.Body, quote.ReplyToBody, quote.ReplyToId], ["Spoken", "Why?", "Earlier", "18446744073709551615"]);
});

test("replies, typing and notices are taken, and a failure is seen as one", async (t) => {
  const { ilink, bot } = await start(t);
  const { context_token } = ilink.say(ALICE, "Hello");
  const send = () => sendMessageWeixin({ to: ALICE, text: "Hi", opts: { ...bot, contextToken: context_token } });
  const { typing_ticket } = await api.getConfig({ ...bot, ilinkUserId: ALICE, contextToken: context_token });
  for (const status of [1, 2]) await api.sendTyping({ ...bot, body: { ilink_user_id: ALICE, typing_ticket, status } });
  assert.deepEqual([await api.notifyStart(bot), await api.notifyStop(bot)], [{ ret: 0 }, { ret: 0 }]);
  const { messageId, serverMessageId } = await send();
  const [{ body, answer }] = ilink.named("sendmessage");
  assert.equal(serverMessageId, String(answer.message_id));
  await api.sendMessage({ ...bot, body });
  ilink.failing.sendmessage = { ret: -2, errmsg: "later" };
  await assert.rejects(send(), /ret=-2 errmsg=later/);
  ilink.failing.sendmessage = 503;
  await assert.rejects(send(), /503/);
  assert.deepEqual(ilink.sent, [{ to: ALICE, text: "Hi", client_id: messageId, context_token }]);
});

test("an image is decrypted with each form of key, from either form of address", async (t) => {
  const { ilink, bot, origins } = await start(t);
  // Whole blocks, so that the padding is a block of its own.
  const bytes = randomBytes(48);
  for (const keyForm of KEY_FORMS) for (const fullUrl of [false, true]) ilink.say(ALICE, ilink.image(bytes, { keyForm, fullUrl }));
  const saved = [];
  const saveMedia = (buffer) => ({ path: String(saved.push(buffer)) });
  for (const { item_list: [item] } of (await api.getUpdates(bot)).msgs) {
    await downloadMediaFromItem(item, { cdnBaseUrl: accounts.CDN_BASE_URL, saveMedia, errLog: assert.fail });
  }
  assert.deepEqual(saved, Array(8).fill(bytes));
  assert.deepEqual(origins.slice(1, 3), [new URL(accounts.CDN_BASE_URL).origin, ilink.url]);
});

test("a hook can lose a request, lose its answer, or follow it", async (t) => {
  const { ilink, bot } = await start(t);
  const outcomes = [];
  for (const moment of ["received", "answering", "answered"]) {
    const reached = ilink.at(moment, "sendmessage", (request) => request.drop());
    outcomes.push(await sendMessageWeixin({ to: ALICE, text: moment, opts: bot }).then(() => "sent", () => "failed"));
    await reached;
  }
  assert.deepEqual(outcomes, ["failed", "failed", "sent"]);
  assert.deepEqual(ilink.textsTo(ALICE), ["answering", "answered"]);
});

test("a request that differs from Tencent's in one place is refused and recorded", async (t) => {
  const { ilink, bot } = await start(t);
  await sendMessageWeixin({ to: ALICE, text: "Hi", opts: { ...bot, contextToken: ilink.say(ALICE, "Hello").context_token } });
  const [good] = ilink.named("sendmessage");
  const changes = [
    [/ilink-app-id is missing/, ({ headers }) => delete headers["ilink-app-id"]],
    [/not channel_version/, ({ headers }) => (headers["ilink-app-clientversion"] = "1")],
    [/x-wechat-uin is/, ({ headers }) => (headers["x-wechat-uin"] = btoa(String(2 ** 32)))],
    [/cookie is unknown/, ({ headers }) => (headers.cookie = "a=b")],
    [/token was never issued/, ({ headers }) => (headers.authorization = "Bearer other")],
    [/base_info is missing/, ({ body }) => delete body.base_info],
    [/message_type is "2"/, ({ msg }) => (msg.message_type = "2")],
    [/context_token is null/, ({ msg }) => (msg.context_token = null)],
    [/item_list.1 is unknown/, ({ msg }) => msg.item_list.push(msg.item_list[0])],
    [/text is "x/, ({ msg }) => (msg.item_list[0].text_item.text = "x".repeat(4001))],
    [/not issued to bob/, ({ msg }) => (msg.to_user_id = BOB)],
    [/another message's/, ({ msg }) => (msg.item_list[0].text_item.text = "Other")],
  ];
  for (const [index, [fault, change]] of changes.entries()) {
    const [headers, body] = [{ ...good.headers, "x-wechat-uin": btoa(String(index)) }, structuredClone(good.body)];
    delete headers["content-length"];
    change({ headers, body, msg: body.msg });
    assert.equal((await fetch(ilink.url + good.path, { method: "POST", headers, body: JSON.stringify(body) })).status, 400);
    assert.match(ilink.refused.pop(), fault);
  }
  await assert.rejects(api.getUpdates({ ...bot, get_updates_buf: "other" }), /400/);
  assert.match(ilink.refused.pop(), /cursor was never issued/);
  assert.equal(ilink.sent.length, 1);
});
