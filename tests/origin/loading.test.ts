import assert from "node:assert/strict";
import { test } from "node:test";
import { cacheStatus, query, readCount } from "../edge/rig.ts";
import { headOf } from "../faults/rig.ts";
import { eventually, eventuallyEqual, serversForFile, type Site, together } from "../../tools/stack/index.ts";
import { assertReplacedWithin, forgetKeys, keysOf, numbered, siteForTest, tierOf } from "./rig.ts";

const servers = await serversForFile("cluster");
const NO_MEMORY = { namespaces: { posts: { memory_ttl: "0s" } } };
/** Without the lanes' own keys, whose loss would count as an outage. */
const SUBJECT_KEYS = "*posts:*";

/** Leaves these likes in MySQL alone. */
async function storeLikes(site: Site, id: string, users: string[]): Promise<void> {
  for (let start = 0; start < users.length; start += 1000) {
    await site.client.likeAll(id, users.slice(start, start + 1000));
  }
  await site.client.drain();
  await forgetKeys(site, SUBJECT_KEYS);
}

test("a subject that Redis lacks is answered from MySQL, and loaded by its next like", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const { client } = site;
  await client.likeAll("post", ["gone"]);
  await client.likeAll("post", ["gone"], false);
  await storeLikes(site, "post", numbered("fan", 200));

  assert.equal(await client.count("post"), 200);
  assert.deepEqual(await keysOf(site, "[hm]*:posts:post"), []);
  assert.deepEqual([await client.liked("post", "fan7"), await client.liked("post", "gone")], [true, false]);
  for (const [user, liked, changed, count] of [
    ["fan1", true, false, 200],
    ["gone", false, false, 200],
    ["fan2", false, true, 199],
  ] as const) {
    assert.deepEqual((await client.like("post", user, liked)).json(), { liked, changed, count });
  }
  await eventuallyEqual(() => client.count("post"), 199);
});

test("a large subject takes likes while it is not loaded, and loads once it is busy", async (context) => {
  const site = await siteForTest(context, servers, { config: { ...NO_MEMORY, likes: { lanes: 1 } } });
  const { client } = site;
  await storeLikes(site, "post", numbered("fan", 3000));

  assert.deepEqual((await client.like("post", "fan5")).json(), { liked: true, changed: false, count: 3000 });
  assert.deepEqual((await client.like("post", "fan5", false)).json(), { liked: false, changed: true, count: 2999 });
  assert.deepEqual([await client.liked("post", "fan5"), await client.liked("post", "fan6")], [false, true]);
  assert.equal((await headOf(site, "post")).loaded, false);

  let count = 2999;
  await eventually(async () => {
    count += 1;
    assert.deepEqual((await client.like("post", `new${count}`)).json(), { liked: true, changed: true, count });
    assert.partialDeepStrictEqual(await headOf(site, "post"), { loaded: true, likes: count });
  });
  await client.drain();
  assert.equal((await client.likers("post")).length, count);
  assert.equal(await client.liked("post", "fan5"), false);
});

test("a batch loads all its subjects together", async (context) => {
  const site = await siteForTest(context, servers);
  const ops = numbered("post", 200).map((id) => ({ ns: "posts", id, user: "fan", liked: true }));
  await site.client.batch(ops);
  await site.client.drain();
  await forgetKeys(site, SUBJECT_KEYS);
  const queries = async () =>
    (await site.client.metric("seawall_mysql_queries_total", { purpose: "likes" })) +
    (await site.client.metric("seawall_mysql_queries_total", { purpose: "counts" }));
  const before = await queries();
  const results = await site.client.batch(ops);
  assert.ok(results.every((result) => "changed" in result && result.changed === false));
  assert.ok((await queries()) - before <= 10, `${(await queries()) - before} queries`);
});

test("reading what nobody has liked leaves only keys that expire", async (context) => {
  const site = await siteForTest(context, servers);
  assert.equal(await site.client.count("quiet"), 0);
  assert.equal(await site.client.liked("quiet", "fan"), false);
  await eventually(async () => (await keysOf(site, "*:quiet")).length === 2);
  for (const key of await keysOf(site, "*:quiet")) assert.ok((await servers.redis.command<number>("PTTL", key)) > 0);
});

test("a count comes from MySQL once, and then from Redis or memory, with its age", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const [first, second] = site.origins.map((origin) => origin.client);
  const cold = await readCount(first, "post");
  assert.match(cacheStatus(cold), /^seawall-redis; fwd=miss; ttl=\d, seawall-origin; fwd=miss; ttl=\d$/);
  assert.equal(cold.headers.get("cache-control"), "public, max-age=2");
  assert.ok(Number(cold.headers.get("age")) >= 1);
  assert.equal(tierOf(await readCount(second, "post")), "redis");
  await eventuallyEqual(async () => tierOf(await readCount(second, "post")), "origin");
  await together(200, () => second.count("post"));
  assert.equal(await second.metric("seawall_reads_total", { kind: "count", tier: "mysql" }), 0);
});

test("no origin shows a count that is more than 2 s old", async (context) => {
  const config = { namespaces: { posts: { memory_ttl: "2s" } } };
  const site = await siteForTest(context, servers, { origins: 2, config });
  const [writer, reader] = site.origins.map((origin) => origin.client);
  assert.equal(await reader.count("post"), 0);
  (await writer.like("post", "fan")).ok();
  await assertReplacedWithin(2000, () => readCount(reader, "post"), '{"count":1}');
});

test("lists of counts and of own likes keep their ids apart, and the latter are private", async (context) => {
  const { client } = await siteForTest(context, servers, { config: NO_MEMORY });
  await client.likeAll("a", ["fan", "other"]);
  await client.likeAll("b", ["other"]);
  await client.likeAll("c", ["fan"], true, "goods");
  const ids = query(["a", "b", "c", "a"]);
  await eventuallyEqual(
    async () => (await client.call("GET", `/v1/counts/posts?${ids}`)).text,
    '{"counts":{"a":2,"b":1,"c":0}}',
  );
  const own = await client.call("GET", `/v1/me/liked/posts?${ids}`, { token: client.token("fan") });
  assert.equal(own.text, '{"liked":{"a":true,"b":false,"c":false}}');
  assert.equal(own.headers.get("cache-control"), "private, no-store");
});
