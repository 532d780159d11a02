import assert from "node:assert/strict";
import { test } from "node:test";
import { cacheStatus } from "../edge/rig.ts";
import { eventuallyEqual, serversForFile, type Site, together } from "../../tools/stack/index.ts";
import { assertProblem, itemLoads, keysOf, numbered, rowsRead, siteForTest, tierOf, untilFilterReady } from "./rig.ts";

const servers = await serversForFile("cluster");
const NO_MEMORY = { namespaces: { posts: { memory_ttl: "0s" }, goods: { memory_ttl: "0s" } } };

/** Stores items whose body is their id, and waits until their repairs are gone. */
async function putItems(site: Site, ids: string[]): Promise<void> {
  await together(ids.length, (index) => site.client.putItem(ids[index], { id: ids[index] }), 8);
  await site.client.drain();
}

async function readItems(site: Site, ids: string[], ns = "posts"): Promise<Record<string, unknown>> {
  return (await site.client.service("/v1/batch/read", { ns, ids, items: true })).json<any>().items;
}

async function onKeys(site: Site, pattern: string, command: string): Promise<number[]> {
  const keys = await keysOf(site, pattern);
  return together(keys.length, (index) => servers.redis.command<number>(command, keys[index]), 4);
}

test("an item is served byte for byte, revalidated by its ETag, replaced and deleted", async (context) => {
  const { client } = await siteForTest(context, servers);
  const body = ' {"z": 12345678901234567890123,\n "a": "<script>é\\u0000", "a": 1e999} ';
  await client.putItem("post", body);
  const { text, headers } = await client.item("post");
  assert.equal(text, body);
  assert.deepEqual(
    ["content-type", "x-content-type-options", "cache-control"].map((name) => headers.get(name)),
    ["application/json", "nosniff", "public, max-age=3"],
  );
  const revalidate = () =>
    client.call("GET", "/v1/items/posts/post", { headers: { "if-none-match": `W/${headers.get("etag")}` } });
  const same = await revalidate();
  assert.deepEqual([same.status, same.text, same.headers.get("etag")], [304, "", headers.get("etag")]);
  await client.putItem("post", "[2]");
  assert.deepEqual((await revalidate()).json(), [2]);
  (await client.admin("DELETE", "/admin/items/posts/post")).ok();
  assertProblem(await revalidate(), 404, /no such item/);
});

test("invalid JSON or an oversized item is refused, and the old value stays", async (context) => {
  const { client } = await siteForTest(context, servers, { config: NO_MEMORY });
  const largest = JSON.stringify("x".repeat(2 ** 20 - 2));
  await client.putItem("post", largest);
  for (const [body, status, cause] of [
    ["", 400, /not valid JSON/],
    ['{"a":', 400, /not valid JSON.*column 5/],
    [Buffer.from([0x22, 0xff, 0x22]), 400, /not valid JSON/],
    [`${largest} `, 413, /larger than 1048576 bytes/],
  ] as const) {
    assertProblem(await client.admin("PUT", "/admin/items/posts/post", body), status, cause);
  }
  assert.ok((await client.item("post")).text === largest);
  assertProblem(await client.admin("PUT", "/admin/items/goods/kettle", {}), 409, /site's own table/);
});

test("a read names the tier that answered, and a crowd on two origins reads MySQL once", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const clients = site.origins.map((origin) => origin.client);
  await untilFilterReady(site);
  await putItems(site, ["lone", "crowded"]);
  const rowsBefore = await rowsRead(site, "items");
  const cold = await clients[0].item("lone");
  assert.match(cacheStatus(cold), /^seawall-redis; fwd=miss; ttl=\d, seawall-origin; fwd=miss; ttl=\d$/);
  assert.match(cacheStatus(await clients[1].item("lone")), /^seawall-redis; hit; ttl=\d, seawall-origin; fwd=miss/);
  await eventuallyEqual(async () => tierOf(await clients[1].item("lone")), "origin");
  await together(400, async (index) => (await clients[index % 2].item("crowded")).ok(), 100);
  assert.equal(await itemLoads(site), 2);
  assert.equal((await rowsRead(site, "items")) - rowsBefore, 2);
});

test("a write to Seawall's own table leaves no second delete behind", async (context) => {
  const site = await siteForTest(context, servers, { config: { namespaces: { posts: { source_lag: "1h" } } } });
  await site.client.putItem("post", { id: "post" });
  await eventuallyEqual(() => site.sql("SELECT COUNT(*) AS repairs FROM repairs"), [{ repairs: 0 }]);
});

test("a batch loads only its misses, in one query", async (context) => {
  const site = await siteForTest(context, servers);
  const ids = numbered("post", 40);
  await untilFilterReady(site);
  await putItems(site, ids);
  await readItems(site, ids.slice(0, 25));
  const rowsBefore = await rowsRead(site, "items");
  const expected = Object.fromEntries(ids.map((id) => [id, { id }]));
  assert.deepEqual(await readItems(site, [...ids, "absent"]), { ...expected, absent: null });
  assert.equal(await itemLoads(site), 2);
  assert.equal((await rowsRead(site, "items")) - rowsBefore, 15);
});

test('"not found" is cached for missing_ttl, or until an invalidation', async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  await together(5, async () => assert.equal((await site.client.item("teapot", "goods")).status, 404), 1);
  assert.equal(await itemLoads(site), 1);
  const [life] = await onKeys(site, "i:goods:teapot", "PTTL");
  assert.ok(life > 20_000 && life <= 31_000, `${life} ms`);
  await site.sql("INSERT INTO shop.goods VALUES ('teapot', 'Teapot', 9)");
  assert.equal((await site.client.item("teapot", "goods")).status, 404);
  (await site.client.admin("POST", "/admin/invalidate/goods/teapot")).ok();
  (await site.client.item("teapot", "goods")).ok();
});

test("the Bloom filter keeps random ids from MySQL, and lets every stored id through", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const ids = numbered("post", 2500);
  await site.sql("INSERT INTO items VALUES ?", [ids.map((id) => ["posts", id, "1"])]);
  (await site.client.admin("POST", "/admin/flush/posts")).ok();
  await site.client.drain();
  await untilFilterReady(site);

  await together(20, (page) => readItems(site, numbered(`random${page}-`, 100)), 1);
  assert.equal(await itemLoads(site), 0);
  assert.deepEqual(await keysOf(site, "i:*"), []);
  const pages = await together(25, (page) => readItems(site, ids.slice(page * 100, (page + 1) * 100)), 1);
  assert.equal(pages.flatMap(Object.values).filter((item) => item === 1).length, ids.length);
  await site.client.putItem("random0-0", "2");
  assert.equal((await site.client.item("random0-0")).text, "2");
});

test("lifetimes in Redis are spread from redis_ttl to half again as long", async (context) => {
  const site = await siteForTest(context, servers, { config: { namespaces: { posts: { redis_ttl: "1000s" } } } });
  const ids = numbered("post", 60);
  await putItems(site, ids);
  await readItems(site, ids);
  const lives = await onKeys(site, "i:posts:*", "TTL");
  const [least, most] = [Math.min(...lives), Math.max(...lives)];
  assert.ok(least > 970 && least < 1150 && most > 1350 && most <= 1501, `${least} to ${most} s`);
});

test("an item above 10 KB is compressed in Redis", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const bodies = { small: JSON.stringify("ab".repeat(5000)), large: JSON.stringify("ab".repeat(50_000)) };
  for (const [id, body] of Object.entries(bodies)) await site.client.putItem(id, body);
  await site.client.drain();
  for (const [id, body] of Object.entries(bodies)) {
    const [loaded, cached] = [await site.client.item(id), await site.client.item(id)];
    assert.deepEqual([tierOf(cached), cached.headers.get("etag")], ["redis", loaded.headers.get("etag")]);
    assert.ok(cached.text === body);
  }
  const [[small], [large]] = [await onKeys(site, "i:*:small", "STRLEN"), await onKeys(site, "i:*:large", "STRLEN")];
  assert.ok(small > 10_000 && large < 1000, `${small} and ${large} bytes`);
});

test("a flush renews one namespace on every origin, and scans no keys", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const ids = numbered("post", 30);
  await putItems(site, ids);
  await readItems(site, ids);
  (await site.origins[1].client.item("post0")).ok();
  (await site.client.item("kettle", "goods")).ok();
  await site.sql("UPDATE items SET body = '2'; INSERT INTO items VALUES ('posts', 'added', '2')");

  await servers.redis.onPrimaries("CONFIG", "RESETSTAT");
  (await site.client.admin("POST", "/admin/flush/posts")).ok();
  assert.deepEqual(new Set(Object.values(await readItems(site, [...ids, "added"]))), new Set([2]));
  await eventuallyEqual(async () => (await site.origins[1].client.item("post0")).text, "2");
  await site.client.drain();
  assert.notEqual(tierOf(await site.client.item("kettle", "goods")), "source");
  for (const stats of await servers.redis.onPrimaries<string>("INFO", "commandstats")) {
    assert.doesNotMatch(stats, /cmdstat_(scan|keys):/);
  }
});
