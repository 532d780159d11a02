// Rare races that the checker found, each forced here.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { eventually, eventuallyEqual, fresh, startServers, startSite, together } from "../../tools/stack/index.ts";
import { likedPost, users, whileLocked } from "../faults/rig.ts";

const servers = await startServers();
after(() => servers.stop());

test("counts follow the likes of an origin that died holding the outboxes' leases", async (context) => {
  const site = await startSite(servers, { origins: 2 });
  context.after(() => site.stop());
  const [dying, surviving] = site.origins;
  const ids = Array.from({ length: 8 }, (_, index) => `post-${index}`);
  const counts = (): Promise<number[]> => together(ids.length, (index) => surviving.client.count(ids[index]));
  const clickAll = (liked: boolean) => dying.client.batch(ids.map((id) => ({ ns: "posts", id, user: "ann", liked })));
  await clickAll(true);
  await site.client.drain();
  await eventuallyEqual(
    counts,
    ids.map(() => 1),
  );

  for (const state of await servers.redis.keys(`${site.name}:*:outbox-state`)) {
    await servers.redis.command("HSET", state, "leased_until", Date.now() + 600_000);
  }
  await clickAll(false);
  await dying.kill();

  await eventuallyEqual(
    counts,
    ids.map(() => 0),
    10_000,
  );
  assert.equal(await surviving.client.backlog(), ids.length);
});

test("a count that is fetched twice in one batch is right both times", async (context) => {
  const site = await startSite(servers, { redis: false, config: { namespaces: { posts: { memory_ttl: "0s" } } } });
  context.after(() => site.stop());
  const [{ client }, { id }] = [site, await likedPost(site)];
  const queries = (): Promise<number> => client.metric("seawall_mysql_queries_total", { purpose: "counts" });

  // A read gives up after 1.5 s, which a busy machine may not meet the first time.
  const counts = await eventually(async () => {
    const reads = await whileLocked(site, "subjects", async () => {
      // Later fetches gather behind this one.
      const before = await queries();
      void client.call("GET", `/v1/counts/posts/${fresh()}`);
      await eventually(async () => (await queries()) > before);
      // Each like starts a fetch for its reply, and its commit makes the next reader start another.
      const likes = [];
      for (const user of users(2)) {
        likes.push(client.like(id, user));
        await eventually(() => site.sql("SELECT 1 FROM likes WHERE user = ?", [user]).then((rows) => rows.length > 0));
      }
      return [...likes, client.call("GET", `/v1/counts/posts/${id}`)];
    });
    return (await Promise.all(reads)).map((reply) => reply.json<{ count: number | null }>().count);
  });
  assert.ok(
    counts.every((count) => count === null || count > 200),
    `${counts}`,
  );
});
