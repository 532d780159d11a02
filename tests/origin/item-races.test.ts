// The races around a slow loader are in origin/tests/tiered_cache, and those of hot keys in replicas.test.ts.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  eventuallyEqual,
  fresh,
  HOST,
  serversForFile,
  startEdge,
  together,
} from "../../tools/stack/index.ts";
import {
  anotherOrigin,
  assertReplacedWithin,
  itemLoads,
  keysOf,
  siteForTest,
  tierOf,
  untilFilterReady,
} from "./rig.ts";
import { tappedSite } from "./tap.ts";

const servers = await serversForFile("single");
const [redis] = servers.redis.nodes;
/** The longest life in memory, and no second delete to come to its aid. */
const UNAIDED = { namespaces: { posts: { memory_ttl: "2s", source_lag: "1h" } } };

test("the first reader hangs up while 50 others wait, and its load answers them all", async (context) => {
  const { site, tap } = await tappedSite(context, servers, { config: UNAIDED });
  const { client } = site;
  await client.putItem("post", "1");
  // Opens the connections beforehand, since readers wait only so long.
  await together(52, () => client.call("GET", "/healthz"));
  tap.hold(/SELECT id,body FROM items/);
  const hangUp = new AbortController();
  const first = client.call("GET", "/v1/items/posts/post", { signal: hangUp.signal });
  await tap.untilHolding();
  const others = together(50, () => client.item("post"));
  await client.call("GET", "/healthz");
  hangUp.abort();
  await assert.rejects(first);
  await client.call("GET", "/healthz");
  tap.release();
  assert.deepEqual(new Set((await others).map((reply) => reply.text)), new Set(["1"]));
  assert.equal(await itemLoads(site), 1);
});

test("pub/sub clears another origin's memory before its time is up", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: UNAIDED });
  const [writer, reader] = site.origins.map((origin) => origin.client);
  // Only a round that is quicker than a life in memory proves anything.
  await eventually(async () => {
    const id = fresh();
    await writer.putItem(id, "1");
    await writer.item(id);
    const startedAt = performance.now();
    await eventuallyEqual(async () => tierOf(await reader.item(id)), "origin");
    await writer.putItem(id, "2");
    await eventuallyEqual(async () => (await reader.item(id)).text, "2");
    return performance.now() - startedAt < 1000;
  });
});

test("an origin that misses the pub/sub message still replaces the item within 3 s", async (context) => {
  const site = await siteForTest(context, servers, { config: UNAIDED });
  await redis.command("ACL", "SETUSER", "deaf", "on", "nopass", "allkeys", "allcommands", "resetchannels");
  const { client: deaf } = await anotherOrigin(site, { redis: { urls: [`redis://deaf:any@${HOST}:${redis.port}`] } });
  const id = await eventually(async () => {
    const candidate = fresh();
    await site.client.putItem(candidate, "1");
    await deaf.item(candidate);
    await site.client.putItem(candidate, "2");
    assert.equal((await deaf.item(candidate)).text, "1");
    return candidate;
  });
  await assertReplacedWithin(2000, () => deaf.item(id), "2");
});

test("an invalidation that never reached Redis is carried out by another origin", async (context) => {
  const site = await siteForTest(context, servers, { config: { namespaces: { posts: { memory_ttl: "0s" } } } });
  await site.client.putItem("post", "1");
  await site.client.drain();
  await site.client.item("post");
  await redis.command("ACL", "SETUSER", "keyless", "on", "nopass", "resetkeys", "allcommands");
  const cutOff = await anotherOrigin(site, { redis: { urls: [`redis://keyless:any@${HOST}:${redis.port}`] } });
  await cutOff.client.putItem("post", "2");
  await cutOff.client.putItem("new", "3");
  await assertReplacedWithin(3000, () => site.client.item("post"), "2");
  await assertReplacedWithin(3000, () => site.client.item("new"), "3");
});

test("a value that is read through cold tiers just before it expires outlives Redis's in none", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: UNAIDED });
  const edge = await startEdge({ origins: [site.origins[1]], secrets: site.secrets });
  context.after(() => edge.stop());
  await edge.client.item("warm-up");
  const LEFT_MS = 1500;
  const id = await eventually(async () => {
    const candidate = fresh();
    await site.client.putItem(candidate, "1");
    await site.client.item(candidate);
    const [key] = await keysOf(site, `i:posts:${candidate}`);
    await site.sql("UPDATE items SET body = '2' WHERE id = ?", [candidate]);
    // While another holds the lease, the read cannot renew the value.
    await redis.command("SET", key.replace(":i:", ":il:"), "0".repeat(32), "PX", LEFT_MS);
    await redis.command("PEXPIRE", key, LEFT_MS);
    assert.equal((await edge.client.item(candidate)).text, "1");
    return candidate;
  });
  await assertReplacedWithin(LEFT_MS, () => edge.client.item(id), "2");
});

test("an item that is created behind the scan of a Bloom filter's rebuild is found", async (context) => {
  const { site, tap } = await tappedSite(context, servers, { config: UNAIDED });
  const { client } = site;
  await client.putItem("middle", "1");
  await untilFilterReady(site);
  // The page after the one that ends with "middle".
  tap.hold(new RegExp(`id>x'${Buffer.from("middle").toString("hex")}'`));
  (await client.admin("POST", "/admin/flush/posts")).ok();
  await tap.untilHolding();
  const [state] = await keysOf(site, "filter-state:posts");
  const build = await redis.command("HGET", state, "token");

  assert.equal((await client.item("absent")).status, 404);
  assert.equal(await itemLoads(site), 1, "an unfinished filter lets everything through");
  await client.putItem("early", "2");
  tap.release();
  await untilFilterReady(site);
  assert.equal(await redis.command("HGET", state, "token"), build);
  assert.equal((await client.item("early")).text, "2");
  assert.equal((await client.item("also-absent")).status, 404);
  assert.equal(await itemLoads(site), 2);
});
