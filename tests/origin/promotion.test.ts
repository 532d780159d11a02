import assert from "node:assert/strict";
import { test } from "node:test";
import { readCount } from "../edge/rig.ts";
import {
  eventually,
  eventuallyEqual,
  type OriginClient,
  serversForFile,
  type Site,
  together,
} from "../../tools/stack/index.ts";
import { hotKeys, pin, untilHot } from "./hot.ts";
import { anotherOrigin, assertProblem, itemLoads, keysOf, siteForTest, tierOf } from "./rig.ts";

const servers = await serversForFile("cluster");

/** As an edge does. An origin spreads the hits over 2 s, so they add half their number to the rate. */
async function reportHits(client: OriginClient, id: string, hits: number): Promise<void> {
  (await client.service("/edge/v1/counts", { queries: [{ subject: { ns: "posts", id }, hits }] })).ok();
}

/** What an origin has logged, since a promotion that has come and gone leaves no other trace. */
function promotions(site: Site): number {
  return site.origins[0].log().split("promoted a hot key").length - 1;
}

test("reads of an item or of a count promote it on every origin, and spare the quiet keys", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: { hot: { threshold: 50 } } });
  const [busy, idle] = site.origins.map((origin) => origin.client);
  await eventually(async () => {
    await busy.item("quiet");
    await together<unknown>(60, (index) => (index % 2 ? busy.item("item") : busy.count("count")));
    assert.deepEqual((await hotKeys(idle)).map((key) => key.id).toSorted(), ["count", "item"]);
  });
  const [{ replicas, replicas_wanted, pinned }] = await hotKeys(idle);
  assert.deepEqual([replicas, replicas_wanted, pinned], [2, 2, false]);
});

test("the hits that edges report are summed over origins", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const [first, second] = site.origins.map((origin) => origin.client);
  await reportHits(first, "alone", 1400);
  await reportHits(first, "shared", 1400);
  const headers = { "seawall-hits": "1400" };
  await second.call("GET", "/edge/v1/items/posts/shared", { token: site.secrets.service, headers });
  await untilHot(site, ["shared"]);
  assert.equal(await second.metric("seawall_edge_hits_total"), 1400);
});

test("a key stays promoted at half the threshold, and is demoted after the cool-down below it", async (context) => {
  const COOL_DOWN_MS = 1000;
  const site = await siteForTest(context, servers, { config: { hot: { cool_down: `${COOL_DOWN_MS}ms` } } });
  const { client } = site;
  const rate = async () => (await hotKeys(client))[0].rate;
  await reportHits(client, "post", 2600);
  await untilHot(site, ["post"]);
  await eventually(async () => (await rate()) === 0);
  // 800 a second for 2 s, which is longer than the cool-down and would not have promoted it.
  const reportedAt = performance.now();
  await reportHits(client, "post", 1600);
  await untilHot(site, []);
  assert.ok(performance.now() - reportedAt > 1500 + COOL_DOWN_MS, `after ${performance.now() - reportedAt} ms`);
  assert.equal(promotions(site), 1);
});

test("a pin warms a key on every origin, sizes it for its rate, and ends at its time", async (context) => {
  const site = await siteForTest(context, servers);
  await site.client.putItem("sale", "1");
  await site.client.drain();
  await pin(site, "sale", "?rate=1400000");
  assert.equal((await keysOf(site, "[it]:posts:sale")).length, 2);
  const [{ rate: _rate, ...listed }] = await hotKeys(site.client);
  assert.deepEqual(listed, { ns: "posts", id: "sale", replicas: 3, replicas_wanted: 30, pinned: true, until: null });
  assert.equal(await site.client.metric("seawall_hot_keys_short_of_replicas"), 1);
  assert.match(site.origins[0].log(), /wants more replicas than Redis has primaries/);

  const { client: newcomer } = await anotherOrigin(site);
  await untilHot(site, ["sale"]);
  (await newcomer.admin("DELETE", "/admin/hot/posts/sale")).ok();
  await untilHot(site, []);

  const until = Date.now() + 2500;
  await pin(site, "sale", `?until=${new Date(until).toISOString()}`);
  assert.equal(Date.parse(`${(await hotKeys(newcomer))[0].until}`), until);
  await untilHot(site, []);
  assert.ok(Date.now() >= until);
  await eventuallyEqual(() => keysOf(site, "hot-pins"), []);

  for (const [search, cause] of [
    ["rate=-1", /rate must be/],
    ["until=soon", /RFC 3339/],
    ["until=2001-01-01T00:00:00+02:00", /in the past/],
  ] as const) {
    assertProblem(await newcomer.admin("PUT", `/admin/hot/posts/sale?${search}`), 400, cause);
  }
});

test("the origin that took a pin lists it at once, and likewise its end", async (context) => {
  const { client } = await siteForTest(context, servers);
  const pinned = async () => (await hotKeys(client)).filter((key) => key.pinned).map((key) => key.id);
  for (const id of ["a", "b", "c"]) {
    (await client.admin("PUT", `/admin/hot/posts/${id}`)).ok();
    assert.deepEqual(await pinned(), [id]);
    (await client.admin("DELETE", `/admin/hot/posts/${id}`)).ok();
    assert.deepEqual(await pinned(), []);
  }
});

test("a promoted key is refreshed in memory and in Redis with nobody reading it", async (context) => {
  const posts = { redis_ttl: "2s", source_lag: "1h" };
  const site = await siteForTest(context, servers, { origins: 2, config: { namespaces: { posts } } });
  const { client } = site.origins[1];
  await pin(site, "warm");
  // Only a first read counts, so each try has a value that this origin was never asked for.
  let version = 0;
  await eventually(async () => {
    const loads = await itemLoads(site);
    await site.client.putItem("warm", `${++version}`);
    await eventually(async () => (await itemLoads(site)) >= loads + 2);
    const [item, count] = await Promise.all([client.item("warm"), readCount(client, "warm")]);
    assert.deepEqual([item.text, tierOf(item), tierOf(count)], [`${version}`, "origin", "origin"]);
  });
});

test("Redis's own HOTKEYS names the key that takes the reads", async (context) => {
  const site = await siteForTest(context, servers, { config: { namespaces: { posts: { memory_ttl: "0s" } } } });
  const sampling = { isOver: false };
  const sample = site.client.admin("GET", "/admin/hot?sample=1").finally(() => (sampling.isOver = true));
  while (!sampling.isOver) await site.client.count("viral");
  const { redis } = (await sample).json<{ redis: { keys: { key: string }[]; error: string | null }[] }>();
  assert.deepEqual(
    redis.map((node) => node.error),
    [null, null, null],
  );
  assert.ok(redis.flatMap((node) => node.keys).some(({ key }) => key.endsWith(":t:posts:viral")));
});
