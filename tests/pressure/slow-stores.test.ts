import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  eventuallyEqual,
  freePort,
  fresh,
  HOST,
  type LikeResult,
  serversForFile,
  startRedis,
  together,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { Network } from "../../tools/stack/network.ts";
import {
  assertConverged,
  assertNoWaiting,
  isStale,
  likeAll,
  likedPost,
  siteForTest,
  untilStatus,
  users,
} from "../faults/rig.ts";
import { likesOf, NO_MEMORY, readCount, whileHeld } from "./rig.ts";

const servers = await serversForFile("cluster");
const { redis, mysql } = servers;

test("a backlog of long-tail likes drains into a MySQL that takes 2 ms for each count row", async (context) => {
  const site = await siteForTest(context, servers);
  const stored = async () => (await site.sql<{ likes: number }>("SELECT COUNT(*) AS likes FROM likes"))[0].likes;
  await site.sql("CREATE TRIGGER slow BEFORE INSERT ON lane_counts FOR EACH ROW SET @slept = SLEEP(0.002)");
  // Either relay's half of these would outlast the time limit of one transaction.
  await whileFrozen([mysql], async () => {
    await untilStatus(site, (status) => !status.mysql.up);
    for (let batch = 0; batch < 12; batch++) {
      const ops = likesOf(users(1000));
      await eventually(async () => (await site.client.batch(ops)).every((result) => "liked" in result));
    }
  });
  await eventually(async () => (await stored()) >= 1000);

  await site.sql("DROP TRIGGER slow");
  await site.client.drain();
  assert.equal(await stored(), 12_000);
});

test("a lock on one subject's sum holds back neither the likes nor the sums of others", async (context) => {
  const site = await siteForTest(context, servers);
  const [locked, other] = [await likedPost(site), await likedPost(site)];
  const more = users(200);
  await whileHeld(site, `SELECT 1 FROM subjects WHERE ns = 'posts' AND id = '${locked.id}'`, async () => {
    for (const { id } of [locked, other]) await likeAll(site.client, id, more);
    for (const { id } of [other, locked]) {
      await eventuallyEqual(async () => (await site.client.likers(id)).length, 400, 20_000);
    }
    const sum = () => site.sql("SELECT likes FROM subjects WHERE ns = 'posts' AND id = ?", [other.id]);
    await eventuallyEqual(sum, [{ likes: 400 }], 20_000);
  });
  await assertConverged(site, locked.id, [...locked.likers, ...more]);
});

test("a replica that was silent and is promoted serves no old count, like or item", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const { client } = site;
  const [{ id, likers }, late, items] = [await likedPost(site), users(200), users(30)];
  const putItems = (version: number) => together(items.length, (index) => client.putItem(items[index], { version }));
  const readItems = () => together(items.length, (index) => client.item(items[index]));
  await putItems(1);
  await client.drain();
  await readItems();
  await client.count(id);
  await redis.healthy();

  const [primary] = await redis.primaries();
  const [replica] = await redis.replicas(primary);
  await eventuallyEqual(() => replica.command("DBSIZE"), await primary.command("DBSIZE"));
  await whileFrozen([replica], async () => {
    // Its socket would keep the stream for it.
    await primary.command("CLIENT", "KILL", "TYPE", "replica");
    await untilStatus(site, (status) => status.redis.some(({ replicas }) => replicas === 0));
    await likeAll(client, id, late);
    await putItems(2);
    await client.drain();
    await primary.kill();
  });

  // From the death to the mend, whatever is not marked stale must be right.
  const wrong = new Set<string>();
  await eventually(async () => {
    const count = await readCount(client, id);
    if (!count.isStale && count.count !== 400) wrong.add(`a count of ${count.count}`);
    for (const reply of await readItems()) {
      if (!isStale(reply) && reply.json<{ version: number }>().version !== 2) wrong.add("an old item");
    }
    if ((await together(late.length, (index) => client.liked(id, late[index]))).includes(false))
      wrong.add("a lost like");
    const isPromoted = (await replica.info("replication")).role === "master";
    return wrong.size > 0 || (isPromoted && (await client.status()).lanes_down === 0 && count.isFromRedis);
  }, 60_000);
  assert.deepEqual([...wrong], []);
  await assertConverged(site, id, [...likers, ...late]);
  assert.deepEqual(new Set((await readItems()).map((reply) => reply.text)), new Set(['{"version":2}']));
});

test("a lane waits for the origin that is mending it, and meanwhile likes cost MySQL no counts", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const { client } = site;
  const [{ id, likers }, more] = [await likedPost(site), users(50)];
  await site.sql("REPLACE jobs (name, holder, held_until) VALUES ('mending', 'another', NOW() + INTERVAL 1 HOUR)");
  const [state] = await redis.keys(`${site.name}:*:outbox-state`);
  await redis.command("HSET", state, "history", "from before a failover");
  await eventually(async () => (await readCount(client, id)).isStale);

  const countsRead = () => client.metric("seawall_mysql_queries_total", { purpose: "counts" });
  const before = await countsRead();
  for (const user of more) assert.equal((await client.like(id, user)).ok().json<LikeResult>().count, null);
  assert.equal(await countsRead(), before);
  await client.drain();
  assert.equal(await redis.command("HGET", state, "history"), "from before a failover");

  await site.sql("UPDATE jobs SET held_until = NOW() WHERE name = 'mending'");
  await assertConverged(site, id, [...likers, ...more]);
});

test("the relay takes no lock for likes that their callers have committed", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { ack: "database" } } });
  const states = await redis.keys(`${site.name}:*:outbox-state`);
  const leaseUntil = (ms: number) => Promise.all(states.map((key) => redis.command("HSET", key, "leased_until", ms)));
  const [id, likers] = [fresh(), users(200)];
  await leaseUntil(Number.MAX_SAFE_INTEGER);
  await likeAll(site.client, id, likers);
  assert.equal((await site.client.status()).outbox, 200);

  await whileHeld(site, "SELECT 1 FROM lane_counts", async () => {
    await leaseUntil(0);
    await untilStatus(site, (status) => status.outbox === 0);
    assert.equal((await site.client.status()).set_aside, 0);
  });
  await assertConverged(site, id, likers);
});

test("a Redis that answers just within its time limit counts as down, and likes go on without it", async (context) => {
  const [lone, network, port] = [await startRedis("single"), new Network(), await freePort()];
  context.after(() => lone.stop().finally(() => network.close()));
  await network.link(HOST, port, lone.nodes[0].port);
  const config = { redis: { urls: [`redis://${HOST}:${port}`], timeout: "2s" } };
  const site = await siteForTest(context, { ...servers, redis: lone }, { config });
  const [{ id, likers }, more] = [await likedPost(site), users(7)];

  network.mishap = () => 1100;
  await eventuallyEqual(() => site.client.metric("seawall_redis_lanes_down"), 16);
  const waiting = more.values();
  await assertNoWaiting(async () => (await site.client.like(id, waiting.next().value!)).ok());
  network.mishap = undefined;
  await assertConverged(site, id, [...likers, ...more]);
});
