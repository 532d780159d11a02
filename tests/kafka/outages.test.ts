// Counts stay exact while MySQL, Redis, a consumer or the broker fails.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { eventually, eventuallyEqual, startServers, whileFrozen } from "../../tools/stack/index.ts";
import { importCsv } from "../changes/rig.ts";
import { kafkaReady, Ledger, parked, PATIENCE_MS, startConsumer, startKafkaSite, users } from "./rig.ts";

const servers = await startServers({ kafka: true });
const { mysql, redis } = servers;
const kafka = servers.kafka!;
after(() => servers.stop());
afterEach(() => Promise.all([mysql, kafka].filter((server) => !server.running).map((server) => server.start())));

const NO_CONSUMER = { kafka: { consume: false } };

test("200,000 likes sent while MySQL is down wait in Kafka, and reach it though Redis is emptied", async (t) => {
  const site = await startKafkaSite(t, servers);
  const { client } = site;
  const ledger = new Ledger(site);
  await mysql.kill();
  await ledger.like("viral", users(100_000));
  // An origin that starts during the outage produces too.
  await site.origins[0].restart();
  await ledger.like("viral", users(50_000, "more"));
  for (let post = 0; post < 10; post++) await ledger.like(`post${post}`, users(5000));

  await eventually(async () => {
    const { outbox, backlog, kafka: topic } = await client.status();
    assert.deepEqual({ outbox, backlog }, { outbox: 0, backlog: null });
    assert.ok(topic!.lag! >= 200_000);
  }, PATIENCE_MS);
  await redis.onPrimaries("FLUSHALL");
  await mysql.start();
  await ledger.check();
  assert.deepEqual(await site.sql("SELECT COUNT(*) AS likes FROM likes WHERE liked"), [{ likes: 200_000 }]);
});

test("a consumer that is killed in mid-batch has committed nothing, and another takes over", async (t) => {
  const site = await startKafkaSite(t, servers, { config: NO_CONSUMER });
  const ledger = new Ledger(site);
  await ledger.like("post", users(3000));
  await parked(site.client, 3000);

  // A merge adds to this table last, after it has written its likes. The lock covers the gaps between rows too.
  const blocker = await mysql.connect(site.name);
  await blocker.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; BEGIN; SELECT * FROM rollups FOR UPDATE");
  const doomed = await startConsumer(t, site.origins[0], "doomed");
  const waits = () => mysql.sql("SELECT 1 FROM performance_schema.data_lock_waits");
  await eventually(async () => (await waits()).length > 0, PATIENCE_MS);
  await doomed.kill();
  await blocker.end();
  await parked(site.client, 3000);

  await startConsumer(t, site.origins[0], "heir");
  await ledger.check();
});

test("rebalances under traffic leave the counts exact", async (t) => {
  const site = await startKafkaSite(t, servers);
  const ledger = new Ledger(site);
  const [first, second] = [site.origins[0], await site.addOrigin()];
  const consumesMore = async ({ client }: typeof first) => {
    const consumed = () => client.metric("seawall_kafka_consumed_total");
    const before = await consumed();
    await eventually(async () => (await consumed()) > before, PATIENCE_MS);
  };
  await ledger.during(async () => {
    await consumesMore(first);
    await consumesMore(await second.start());
    // The group goes on without a frozen member, which then comes back with an old batch.
    await whileFrozen([second], async () => {
      await ledger.like("on-every-partition", users(300));
      await eventuallyEqual(async () => (await site.client.likers("on-every-partition")).length, 300, PATIENCE_MS);
    });
    await consumesMore(second);
    await second.stop();
  });
  await ledger.check();
});

test("with the broker down the relay writes MySQL, and returns to Kafka after its restart", async (t) => {
  const site = await startKafkaSite(t, servers, { config: NO_CONSUMER });
  const { client } = site;
  const ledger = new Ledger(site);
  const produced = () => client.metric("seawall_kafka_produced_total");
  await ledger.like("post", users(1000));
  await parked(client, 1000);

  await ledger.during(() => kafka.kill());
  // These overtake the likes that wait in the broker.
  await ledger.like("post", users(500), false);
  await ledger.like("direct", ["alice"]);
  await eventuallyEqual(() => client.likers("direct"), ["alice"]);
  await eventually(async () => {
    const { backlog, kafka: topic } = await client.status();
    assert.deepEqual(topic, { address: kafka.address, up: false, lag: null, dead_letters: null });
    assert.equal(backlog, null);
  });
  assert.doesNotMatch((await client.admin("GET", "/metrics")).text, /^seawall_(backlog|kafka_lag) /m);

  await startConsumer(t, site.origins[0]);
  const before = await produced();
  await kafka.start();
  await ledger.during(() => eventually(async () => (await produced()) > before, PATIENCE_MS));
  await ledger.check();
});

test("a consumer carries on through a restart of the broker", async (t) => {
  const site = await startKafkaSite(t, servers);
  const ledger = new Ledger(site);
  const consumed = () => site.client.metric("seawall_kafka_consumed_total");
  await ledger.during(async () => {
    await eventually(async () => (await consumed()) > 0, PATIENCE_MS);
    await kafka.kill();
  });
  await kafka.start();
  const before = await consumed();
  await ledger.during(() => eventually(async () => (await consumed()) > before, PATIENCE_MS));
  await ledger.check();
});

test("a frozen broker holds up neither likes nor a shutdown", async (t) => {
  const site = await startKafkaSite(t, servers);
  const [origin] = site.origins;
  const ledger = new Ledger(site);
  await ledger.like("post", users(100));
  await site.client.drain(PATIENCE_MS);
  await whileFrozen([kafka], async () => {
    await ledger.like("post", users(200));
    await eventuallyEqual(async () => (await site.client.likers("post")).length, 200);
    await origin.stop();
    assert.equal(origin.exitCode, 0);
    await origin.start();
    await ledger.like("post", users(50), false);
  });
  await ledger.check();
});

test("with Redis down, followers still hear of likes, and the consumer leaves repairs", async (t) => {
  const site = await startKafkaSite(t, servers, { config: NO_CONSUMER });
  const ledger = new Ledger(site);
  await ledger.like("post", users(100));
  await parked(site.client, 100);
  await redis.onPrimaries("FLUSHALL");
  await ledger.like("post", users(200, "later"));
  await parked(site.client, 300);

  await whileFrozen(redis.nodes, async () => {
    await eventuallyEqual(() => site.client.metric("seawall_redis_lanes_down"), 16);
    await ledger.like("other", ["alice"]);
    await eventually(async () => (await site.client.status()).kafka!.lag! > 300);
    await startConsumer(t, site.origins[0]);
    await eventuallyEqual(async () => (await site.client.status()).kafka!.lag, 0, PATIENCE_MS);
  });
  await redis.healthy();
  await ledger.check();
});

test("replaying the topic from its start leaves the counts exact", async (t) => {
  const site = await startKafkaSite(t, servers);
  const [origin] = site.origins;
  const ledger = new Ledger(site);
  for (let round = 0; round < 10; round++) {
    await ledger.churn();
    await ledger.churn();
    await site.client.drain(PATIENCE_MS);
  }
  const produced = await site.client.metric("seawall_kafka_produced_total");
  assert.ok(produced > 0);
  await origin.stop();
  await eventually(() => kafka.rewind(site.name, site.name), PATIENCE_MS);
  await kafkaReady((await origin.start()).client);
  await ledger.check();
  assert.ok((await site.client.metric("seawall_kafka_consumed_total")) >= produced);
});

test("with the feed on, the topic gets the likes of its own outage and those of an import, and nothing circles", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { changes: {} } });
  const ledger = new Ledger(site);
  await ledger.like("post", users(10, "before"));
  await site.client.drain(PATIENCE_MS);
  await kafka.kill();
  await eventually(async () => !(await site.client.status()).kafka!.up, PATIENCE_MS);
  await ledger.like("post", users(300, "during"));
  await importCsv(site, "ns,id,user\nposts,old,imported\n");
  await eventually(async () => (await site.client.status()).changes!.followers[0].failing);
  await kafka.start();
  // A broker that is starting may take part of a page and fail the rest, and the page then comes again.
  const likers = async () => new Set((await kafka.readAll(site.name)).map(({ value }) => JSON.parse(value).user));
  await eventuallyEqual(likers, new Set([...users(10, "before"), ...users(300, "during"), "imported"]), PATIENCE_MS);
  await ledger.check();
  assert.deepEqual(await site.sql("SELECT SUM(size) AS writes FROM changes"), [{ writes: 311 }]);
});
