import assert from "node:assert/strict";
import { test } from "node:test";
import { assertUnavailable, readCount } from "../edge/rig.ts";
import { eventually, eventuallyEqual, fresh, serversForFile, together, whileFrozen } from "../../tools/stack/index.ts";
import {
  assertConverged,
  assertNoWaiting,
  isStale,
  likeAll,
  likedPost,
  OUTAGES,
  siteForTest,
  untilStatus,
  users,
  whileLocked,
} from "./rig.ts";

const LANES = 16;
const servers = await serversForFile("cluster");
const { redis, mysql } = servers;

/** A failover would end the outage of one node at a moment of its own choosing. */
async function allowFailovers(allowed: boolean): Promise<void> {
  await redis.healthy();
  for (const node of redis.nodes) {
    await node.command("CONFIG", "SET", "cluster-replica-no-failover", allowed ? "no" : "yes");
  }
}

for (const [how, whileAway] of OUTAGES) {
  for (const what of ["one primary", "all of Redis"]) {
    test(`with ${what} ${how}, nothing waits, likes go to MySQL, and Redis is put right`, async (context) => {
      await allowFailovers(false);
      const site = await siteForTest(context, servers, { origins: 2 });
      const [writer, reader] = site.origins.map((origin) => origin.client);
      const { id, likers } = await likedPost(site);
      const [leavers, stayers, newcomers] = [likers.slice(0, 100), likers.slice(100), users(150)];
      await writer.putItem(id, { title: "before" });
      await eventuallyEqual(() => reader.count(id), likers.length);
      await eventuallyEqual(async () => (await reader.item(id)).json(), { title: "before" });

      const away = what === "one primary" ? (await redis.primaries()).slice(0, 1) : redis.nodes;
      await whileAway(away, async () => {
        await untilStatus(site, ({ lanes_down }) => lanes_down >= (away.length === 1 ? 1 : LANES));
        await assertNoWaiting(() => likeAll(writer, id, newcomers));
        await assertNoWaiting(async () => (await readCount(reader, fresh())).ok());
        await likeAll(writer, id, leavers, false);
        await writer.putItem(id, { title: "during" });

        const { backlog, repairs } = await writer.status();
        assert.equal(backlog, null);
        assert.ok(repairs! > 0);
        await eventually(async () => {
          const reply = await readCount(reader, id);
          assert.deepEqual([reply.json(), isStale(reply)], [{ count: 250 }, true]);
        });
        await eventuallyEqual(async () => (await reader.item(id)).json(), { title: "during" });
        await eventuallyEqual(() => together(20, (index) => reader.liked(id, leavers[index])), Array(20).fill(false));
        (await reader.call("GET", "/readyz")).ok();
      });

      await assertConverged(site, id, [...stayers, ...newcomers]);
      await eventuallyEqual(async () => (await reader.item(id)).json(), { title: "during" });
      assert.ok((await writer.metric("seawall_likes_committed_directly_total")) > 0);
    });
  }
}

test("likes that are under way when Redis freezes are answered from MySQL", async (context) => {
  await allowFailovers(false);
  const site = await siteForTest(context, servers);
  const { id, likers } = await likedPost(site);
  const newcomers = users(40);
  const replies = await whileFrozen(redis.nodes, () => together(40, (index) => site.client.like(id, newcomers[index])));
  for (const reply of replies) assert.deepEqual(reply.json(), { liked: true, changed: null, count: null });
  await assertConverged(site, id, [...likers, ...newcomers]);
});

test("without Redis each origin loads an item once, and makes only so many queries at a time", async (context) => {
  await allowFailovers(false);
  const site = await siteForTest(context, servers, { origins: 2 });
  const blockedQueries = async (): Promise<number> =>
    (await mysql.sql("SELECT 1 FROM performance_schema.processlist WHERE state LIKE 'Waiting for table%'")).length;

  await whileFrozen(redis.nodes, async () => {
    await untilStatus(site, ({ lanes_down }) => lanes_down === LANES);
    await whileLocked(site, "shop.goods", async () => {
      const replies = await together(60, (index) => site.origins[index % 2].client.item("kettle", "goods"));
      replies.forEach(assertUnavailable);
      assert.equal(await blockedQueries(), 2);

      (await together(40, () => site.client.item(fresh(), "goods"))).forEach(assertUnavailable);
      assert.equal(await blockedQueries(), 8 + 1);
    });
    await eventually(async () => (await site.client.item("kettle", "goods")).ok());

    // Readers of counts share a few queries. They do not each start a query and then abandon it.
    await whileLocked(site, "lane_counts", () =>
      eventually(async () => {
        const queries = () => site.client.metric("seawall_mysql_queries_total", { purpose: "counts" });
        const before = await queries();
        const replies = await together(40, () => readCount(site.client, fresh()));
        replies.forEach(assertUnavailable);
        const made = (await queries()) - before;
        assert.ok(made >= 1 && made <= 4, `${made} queries`);
      }),
    );
  });
});

test("a frozen primary's replica takes over, and the old primary brings nothing back", async (context) => {
  await allowFailovers(true);
  const site = await siteForTest(context, servers);
  const { id, likers } = await likedPost(site);
  const [primary] = await redis.primaries();
  const [replica] = await redis.replicas(primary);
  await whileFrozen([primary], async () => {
    await likeAll(site.client, id, likers.slice(50), false);
    await eventuallyEqual(async () => (await replica.info("replication")).role, "master");
    await assertConverged(site, id, likers.slice(0, 50));
  });
  await redis.healthy();
  await assertConverged(site, id, likers.slice(0, 50));
});
