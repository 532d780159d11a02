import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, eventuallyEqual, fresh, serversForFile, together, whileFrozen } from "../../tools/stack/index.ts";
import { drift, isStale, keysOf, likedPost, siteForTest, sweeperPass, users } from "../faults/rig.ts";
import { likesOf, NO_MEMORY, readCount, underLoad } from "./rig.ts";

const COUNT_BOUND_MS = 2000;
const servers = await serversForFile("cluster");
const { redis } = servers;

async function sumOverPrimaries(read: (node: (typeof redis.nodes)[number]) => Promise<number>): Promise<number> {
  return (await Promise.all((await redis.primaries()).map(read))).reduce((a, b) => a + b);
}

test("cached items that fill Redis to 85% do not get likes swept", async (context) => {
  const site = await siteForTest(context, servers);
  const [ids, body] = [users(600), { text: randomBytes(30_000).toString("hex") }];
  await together(ids.length, (index) => site.client.putItem(ids[index], body), 16);
  await site.client.drain();
  await together(ids.length, async (index) => (await site.client.item(ids[index])).ok(), 16);
  const { id } = await likedPost(site);
  context.after(() => redis.onPrimaries("CONFIG", "SET", "maxmemory", "4gb"));
  for (const node of await redis.primaries()) {
    await node.command(
      "CONFIG",
      "SET",
      "maxmemory",
      Math.round(Number((await node.info("memory")).used_memory) / 0.85),
    );
  }

  // Under pressure, 2 s would be idle.
  for (let pass = 1; pass <= 5; pass++) await sweeperPass(site);
  assert.equal((await keysOf(site, "h", id)).length, 16);
});

test("with 256 lanes, a long-tail like costs Redis under 60 commands and its reply has a count", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 256 } } });
  const commands = () => sumOverPrimaries(async (node) => Number((await node.info("stats")).total_commands_processed));
  await site.client.drain();
  const before = await commands();
  const results = (await together(3, () => site.client.batch(likesOf(users(1000))), 1)).flat();
  await site.client.drain();
  const each = ((await commands()) - before) / results.length;

  context.diagnostic(`${each.toFixed(1)} commands for each like`);
  assert.ok(each < 60, `${each} commands for each like`);
  assert.deepEqual(new Set(results.map((result) => ("count" in result ? result.count : result))), new Set([1]));
});

test("a crawler of unknown ids neither crowds out the counts that Redis holds nor fills it", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const { client } = site;
  const known = users(20);
  await client.batch(likesOf(known));
  await client.drain();
  for (const id of known) await eventually(async () => (await readCount(client, id)).isFromRedis);
  const keys = () => sumOverPrimaries((node) => node.command<number>("DBSIZE"));
  const [keysBefore, startedMs] = [await keys(), performance.now()];

  const crawl = () => client.call("GET", `/v1/counts/posts?id=${users(100).join("&id=")}`);
  const seen = await underLoad(512, crawl, async () => {
    const replies = [];
    while (replies.length < known.length || performance.now() - startedMs < 4000) {
      replies.push(await client.call("GET", `/v1/counts/posts/${known[replies.length % known.length]}`));
    }
    return replies.map((reply) => `${reply.status} ${reply.text}${isStale(reply) ? " stale" : ""}`);
  });
  const keysPerSecond = (1000 * ((await keys()) - keysBefore)) / (performance.now() - startedMs);

  assert.deepEqual(new Set(seen), new Set(['200 {"count":1}']));
  assert.ok(keysPerSecond > 0 && keysPerSecond < 400, `Redis grew by ${keysPerSecond} keys a second`);
});

test("in a burst over many subjects, a count is either within its bound or marked stale", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const [writer, reader] = site.origins.map(({ client }) => client);
  const watched = users(200);
  await writer.batch(likesOf(watched));
  await writer.drain();
  await together(watched.length, (index) => reader.count(watched[index]), 8);

  const [endMs, lackedMs] = [performance.now() + 8000, [0]];
  let caughtUp = 0;
  const watch = async (id: string): Promise<void> => {
    if (performance.now() > endMs || (await writer.like(id, fresh())).status !== 200) return;
    const likedMs = performance.now();
    for (let ageMs = 0; ageMs < 3 * COUNT_BOUND_MS; ageMs = performance.now() - likedMs) {
      const reply = await reader.call("GET", `/v1/counts/posts/${id}`);
      const count = reply.status === 200 && !isStale(reply) ? reply.json<{ count: number }>().count : null;
      if (count === 2) return void caughtUp++;
      if (count !== null) lackedMs.push(ageMs);
      await sleep(100);
    }
  };
  const burst = (loop: number) => [writer, reader][loop % 2].service("/v1/batch/likes", { ops: likesOf(users(1000)) });
  await underLoad(8, burst, () => together(watched.length, (index) => watch(watched[index]), 8));

  const worstMs = Math.round(Math.max(...lackedMs));
  context.diagnostic(`${caughtUp} counts caught up, and a fresh one lacked a like for at most ${worstMs} ms`);
  assert.ok(worstMs < COUNT_BOUND_MS, `a fresh count lacked a like that was ${worstMs} ms old`);
  assert.ok(caughtUp >= 8, `only ${caughtUp} likes were seen in a fresh count`);
});

test("a wide batch is exact over new, loaded and unloaded slices, and is taken while MySQL is frozen", async (context) => {
  const site = await siteForTest(context, servers);
  const { client } = site;
  const [swept, loaded, later] = [users(100), users(100), users(100)].map(likesOf);
  await client.batch(swept);
  await client.drain();
  await redis.onPrimaries("FLUSHALL");
  await site.origins[0].restart();
  await client.batch(loaded);

  const results = await client.batch([...swept, ...loaded, ...later]);
  assert.deepEqual(
    results.map((result) => "changed" in result && [result.changed, result.count]),
    Array.from({ length: 300 }, (_, index) => [index >= 200, 1]),
  );
  const unlikes = later.map((like) => ({ ...like, liked: false }));
  const meanwhile = await whileFrozen([servers.mysql], () => client.batch([...unlikes, ...likesOf(users(150))]));
  assert.deepEqual(
    meanwhile.filter((result) => "error" in result),
    [],
  );
  await client.drain();
  assert.deepEqual(await site.sql("SELECT SUM(liked) AS likes FROM likes"), [{ likes: 350 }]);
  assert.equal(await drift(site), 0);
});

test("small subjects share a rank behind a full list, and are listed rightly once its likes are gone", async (context) => {
  const site = await siteForTest(context, servers);
  const { client } = site;
  const leaders = users(100).map((id) => likesOf(Array(17).fill(id)));
  await together(leaders.length, (index) => client.batch(leaders[index]), 4);
  await client.drain();
  const small = Array.from({ length: 150 }, (_, index) => ({ id: `small${100 + index}`, count: 1 + (index % 5) }));
  await client.batch(likesOf(small.flatMap(({ id, count }) => Array(count).fill(id))));
  await client.drain();
  const ranks = "SELECT COUNT(DISTINCT rank_30d) AS ranks FROM subjects WHERE id LIKE 'small%'";
  assert.deepEqual(await site.sql(ranks), [{ ranks: 1 }]);

  await together(leaders.length, (index) => client.batch(leaders[index].map((like) => ({ ...like, liked: false }))), 4);
  const top = async () => (await client.call("GET", "/v1/top/posts?window=30d&limit=100")).json();
  await eventuallyEqual(top, { top: small.toSorted((a, b) => b.count - a.count).slice(0, 100) });
});
