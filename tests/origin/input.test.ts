import assert from "node:assert/strict";
import { test } from "node:test";
import { query } from "../edge/rig.ts";
import { type BatchResult, eventuallyEqual, serversForFile, together } from "../../tools/stack/index.ts";
import { assertProblem, forgetKeys, numbered, siteForTest } from "./rig.ts";

const servers = await serversForFile("cluster");
const config = { namespaces: { numbers: { id_pattern: "[0-9]+" } } };

/** Names that a collation, a URL, SQL, Lua, a Redis key or a JSON object could mistake for others. */
const AWKWARD = [
  ["A", "a", "a ", " a", "á", "a\u0301", "ß", "ss", "/blog/文章", "🦀", "1", "01", "1.0", "1e0"],
  ["a+b", "a b", "a%20b", "a/b", "a?b=c&d#e", "...", "%", "*", "{0}", "}{", "posts:a", "\\", "'; --", '"', "]]"],
  ["count", "likes", "loaded", "__proto__", "null"],
].flat();

test("ids are opaque in likes, counts, lists and items, in Redis and in MySQL", async (context) => {
  const site = await siteForTest(context, servers);
  const { client } = site;
  const ids = [...AWKWARD, "é".repeat(256)];
  await together(ids.length, async (index) => {
    await client.likeAll(ids[index], numbered("fan", index));
    (await client.like(ids[index], "reader")).ok();
    await client.putItem(ids[index], { index });
  });
  const byId = (value: (index: number) => unknown) => Object.fromEntries(ids.map((id, index) => [id, value(index)]));
  const page = {
    counts: byId((index) => index + 1),
    liked: byId((index) => index > 9),
    items: byId((index) => ({ index })),
  };
  await client.drain();
  for (const isCold of [false, true]) {
    if (isCold) await forgetKeys(site).then(() => site.origins[0].restart());
    const read = async () =>
      (await client.service("/v1/batch/read", { ns: "posts", ids, user: "fan9", items: true })).json();
    await eventuallyEqual(read, page);
    assert.deepEqual((await client.call("GET", `/v1/counts/posts?${query(ids)}`)).json(), { counts: page.counts });
    for (const [index, id] of ids.entries()) assert.deepEqual((await client.item(id)).json(), { index });
  }
  const mine = await client.call("GET", "/v1/me/likes/posts?limit=100", { token: client.token("reader") });
  const listed = mine.json<{ likes: { id: string }[] }>().likes.map((like) => like.id);
  assert.deepEqual(listed.toSorted(), ids.toSorted());
  assert.deepEqual((await client.call("GET", "/v1/counts/posts/a+b")).json(), { count: ids.indexOf("a+b") + 1 });
});

test("users are opaque too", async (context) => {
  const site = await siteForTest(context, servers);
  const users = [...AWKWARD, "é".repeat(64)];
  await together(users.length, async (index) => (await site.client.like("post", users[index])).ok());
  await site.client.drain();
  assert.deepEqual(await site.client.likers("post"), users.toSorted());
  await forgetKeys(site, "*posts:*");
  const repeats = await site.client.likeAll("post", users);
  assert.ok(repeats.every((result) => "changed" in result && result.changed === false));
  await eventuallyEqual(() => site.client.count("post"), users.length);
});

test("a batch applies its operations in order, and answers each as if it had come alone", async (context) => {
  const { client } = await siteForTest(context, servers);
  const steps = [
    ["a", "u1", true, true, 1],
    ["a", "u1", true, false, 1],
    ["b", "u1", false, false, 0],
    ["a", "u2", true, true, 2],
    ["a", "u1", false, true, 1],
    ["b", "u1", true, true, 1],
    ["a", "u1", true, true, 2],
    ["a", "u2", false, true, 1],
  ] as const;
  assert.deepEqual(
    await client.batch(steps.map(([id, user, liked]) => ({ ns: "posts", id, user, liked }))),
    steps.map(([, , liked, changed, count]) => ({ liked, changed, count })),
  );
  assert.deepEqual(await client.batch([]), []);
  await client.drain();
  assert.deepEqual([await client.likers("a"), await client.likers("b")], [["u1"], ["u1"]]);
});

test("a bad operation gets its own error, and its neighbours go on", async (context) => {
  const { client } = await siteForTest(context, servers, { config });
  const op = (changes: object) => JSON.stringify({ ns: "posts", id: "post", user: "bad", liked: true, ...changes });
  const faults: [string, number, RegExp][] = [
    [op({ ns: "nowhere" }), 404, /"nowhere" is not declared/],
    [op({ ns: "Posts" }), 404, /a namespace is/],
    [op({ id: "" }), 400, /the id is empty/],
    [op({ id: ".." }), 400, /may not be/],
    [op({ id: "a\n" }), 400, /control character/],
    [op({ id: "x".repeat(513) }), 400, /513 bytes/],
    [op({ id: "\ud800" }), 400, /malformed/],
    [op({ id: 7 }), 400, /expected a string/],
    [op({ ns: "numbers" }), 400, /pattern/],
    [op({ user: "x".repeat(129) }), 400, /129 bytes/],
    [op({ user: "\u0001visitor" }), 400, /control character/],
    [op({ liked: "yes" }), 400, /expected a boolean/],
    [op({ liked: undefined }), 400, /missing field `liked`/],
    ["null", 400, /malformed/],
    ["[".repeat(5000) + "]".repeat(5000), 400, /malformed/],
  ];
  const users = numbered("good", faults.length);
  const ops = faults.flatMap(([fault], index) => [fault, op({ user: users[index] })]);
  const reply = await client.service("/v1/batch/likes", `{"ops":[${ops.join()}]}`);
  const { results } = reply.json<{ results: BatchResult[] }>();
  for (const [index, [, status, cause]] of faults.entries()) {
    const refused = results[2 * index];
    assert.ok("error" in refused, JSON.stringify(refused));
    assert.equal(refused.error.status, status);
    assert.match(refused.error.detail, cause);
    assert.deepEqual(results[2 * index + 1], { liked: true, changed: true, count: index + 1 });
  }
  await client.drain();
  assert.deepEqual(await client.likers("post"), users.toSorted());
});

test("a batch that is malformed or too large is refused whole", async (context) => {
  const { client } = await siteForTest(context, servers, { config });
  const ops = numbered("fan", 1001).map((user) => ({ ns: "posts", id: "post", user, liked: true }));
  const page = { ns: "posts", ids: ["a"] };
  for (const [route, body, status, cause] of [
    ["likes", "{", 400, /not the expected JSON/],
    ["likes", {}, 400, /missing field `ops`/],
    ["likes", { ops }, 400, /at most 1000 operations/],
    ["likes", { ops: [ops[0], "x".repeat(4 << 20)] }, 413, /larger than/],
    ["read", { ids: ["a"] }, 400, /missing field `ns`/],
    ["read", { ...page, ns: "nowhere" }, 404, /not declared/],
    ["read", { ...page, ns: "numbers" }, 400, /pattern/],
    ["read", { ...page, ids: [] }, 400, /at least one id/],
    ["read", { ...page, ids: numbered("a", 101) }, 400, /at most 100 ids/],
    ["read", { ...page, user: "" }, 400, /the user is empty/],
  ] as const) {
    assertProblem(await client.service(`/v1/batch/${route}`, body), status, cause);
  }
  assert.equal(await client.metric("seawall_like_operations_total"), 0);
  assert.equal((await client.service("/v1/batch/read", page)).text, '{"counts":{"a":0}}');
});

test("a bad URL gets its status and its cause", async (context) => {
  const { client } = await siteForTest(context, servers, { config });
  for (const [method, path, status, cause] of [
    ["PUT", "/v1/likes/nowhere/a", 404, /"nowhere" is not declared/],
    ["PUT", `/v1/likes/posts/${"x".repeat(513)}`, 400, /513 bytes/],
    ["DELETE", "/v1/likes/posts/a%00", 400, /control character/],
    ["PUT", "/v1/likes/numbers/12a", 400, /pattern of "numbers"/],
    ["POST", "/v1/likes/posts/a", 405, /method/],
    ["GET", "/v1/counts/posts/%ff", 400, /not UTF-8/],
    ["GET", "/v1/counts/posts", 400, /at least one id/],
    ["GET", "/v1/counts/posts?id=a&id=.", 400, /may not be/],
    ["GET", `/v1/counts/posts?${query(numbered("a", 101))}`, 400, /at most 100 ids/],
    ["GET", `/v1/counts/posts?${query(numbered("x".repeat(500), 40))}`, 414, /longer than 16384/],
    ["GET", "/v1/me/liked/nowhere?id=a", 404, /not declared/],
    ["GET", "/v1/me/likes/posts?limit=101", 400, /from 1 to 100/],
    ["GET", "/v1/me/likes/posts?cursor=nonsense", 400, /cursor/],
    ["GET", "/v1/top/posts?limit=ten", 400, /whole number/],
    ["GET", "/v1/items/posts/a/b", 404, /no such route/],
    ["GET", "/demo", 404, /no such route/],
  ] as const) {
    assertProblem(await client.call(method, path, { token: client.token("fan") }), status, cause);
  }
  assert.equal(await client.metric("seawall_like_operations_total"), 0);
  (await client.like("12", "fan", true, "numbers")).ok();
});

test("an edge's batch that comes after its deadline is dropped, and says so", async (context) => {
  const { client } = await siteForTest(context, servers);
  const clicks = [{ subject: { ns: "posts", id: "post" }, user: "fan", liked: true }];
  const late = await client.service("/edge/v1/likes", { deadline_ms: Date.now() - 1, clicks });
  assertProblem(late, 503, /deadline/);
  assert.equal(late.headers.get("seawall-unapplied"), "1");
  assert.equal(await client.liked("post", "fan"), false);
});
