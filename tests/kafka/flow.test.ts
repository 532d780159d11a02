// Likes on their way through a healthy Kafka.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { eventually, eventuallyEqual, type Site, startServers, startSite } from "../../tools/stack/index.ts";
import { VOTES } from "../origin/rig.ts";
import { kafkaReady, Ledger, parked, PATIENCE_MS, startConsumer, startKafkaSite, users } from "./rig.ts";

const servers = await startServers({ kafka: true });
const kafka = servers.kafka!;
after(() => servers.stop());

const NO_CONSUMER = { kafka: { consume: false } };

const heads = (site: Site, id: string) => servers.redis.keys(`${site.name}:*:h:posts:${id}`);

function event(user: string, fields: object = {}): string {
  const now = { version: Date.now() * 1000, at: new Date().toISOString() };
  return JSON.stringify({ v: 1, ns: "posts", id: "post", user, visitor: false, liked: true, ...now, ...fields });
}

test("a viral post spreads over the partitions, as events from which a follower gets the same likers", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { kafka: { partitions: 4 } } });
  const ledger = new Ledger(site);
  await ledger.like("viral", users(1000));
  await site.client.drain(PATIENCE_MS);
  await ledger.like("viral", users(100), false);
  await ledger.check();
  assert.equal(await site.client.metric("seawall_kafka_produced_total"), 1100);
  assert.ok((await site.client.metric("seawall_kafka_consumed_total")) >= 1100);

  const messages = await kafka.read(site.name, 1100);
  const shares = Object.values(Object.groupBy(messages, (message) => message.partition));
  assert.equal(shares.filter((share) => share!.length > 200).length, 4);

  const { key, value } = messages.findLast((message) => message.key.includes('"user7"'))!;
  const { version, at, ...rest } = JSON.parse(value);
  assert.equal(key, '["posts","viral","user7",false]');
  assert.deepEqual(rest, { v: 1, ns: "posts", id: "viral", user: "user7", visitor: false, liked: false });
  assert.deepEqual(await site.sql("SELECT version FROM likes WHERE user='user7'"), [{ version }]);
  assert.ok(Math.abs(Date.parse(at) - version / 1000) < 1000);

  // The rule of docs/kafka.md, on events that come out of order and twice.
  const seen = new Map<string, { user: string; version: number; liked: boolean }>();
  for (const message of [...messages.toReversed(), ...messages]) {
    const [next, last] = [JSON.parse(message.value), seen.get(message.key)];
    const isNew = !last || next.version > last.version || (next.version === last.version && last.liked && !next.liked);
    if (isNew) seen.set(message.key, next);
  }
  const likers = [...seen.values()].filter((last) => last.liked).map((last) => last.user);
  assert.deepEqual(likers.toSorted(), await site.client.likers("viral"));
});

test("events name their reactions, and no replay undoes an erasure, a ban or a merge", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { kafka: { partitions: 1 }, namespaces: { votes: VOTES } } });
  const { client } = site;
  for (const user of ["ann", "bot", "gone"])
    (await client.react("old", user, { reaction: "clap", amount: 4 }, "votes")).ok();
  await client.drain(PATIENCE_MS);
  const events = (await kafka.read(site.name, 3)).map((message) => message.value);
  assert.partialDeepStrictEqual(JSON.parse(events[0]), { ns: "votes", reaction: "clap", amount: 4 });

  await client.startJob("DELETE", "/admin/users/gone?erase=true");
  await client.startJob("PUT", "/admin/bans/bot");
  await client.startJob("POST", "/admin/subjects/votes/old/merge", { into: "new" });
  await client.drain(PATIENCE_MS);
  await kafka.write(site.name, [...events, event("cy", { ns: "votes", id: "old", reaction: "down" })]);
  await eventuallyEqual(() => client.likers("new", "votes"), ["ann", "cy"], PATIENCE_MS);
  await client.drain(PATIENCE_MS);
  assert.deepEqual(await site.sql("SELECT user FROM likes WHERE user = 'gone' OR id = 'old'"), []);
  const expected = { count: 2, reactions: { up: 0, down: 1, clap: 4 }, score: 2 };
  await eventuallyEqual(() => client.tally("old", "votes"), expected);
});

test("malformed events go to the dead-letter topic with their causes, and block nothing", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { kafka: { partitions: 1 } } });
  const malformed = ["{not json", event("carol", { v: 2 }), event(""), "x".repeat(1_000_000)];
  await kafka.write(site.name, [event("alice"), ...malformed, event("bob")]);
  await site.client.drain(PATIENCE_MS);
  assert.deepEqual(await site.client.likers("post"), ["alice", "bob"]);
  await eventuallyEqual(() => site.client.metric("seawall_kafka_dead_letters"), 4);

  const letters = await kafka.read(`${site.name}_dead`, 4);
  assert.deepEqual(
    letters.map((letter) => letter.value),
    malformed.map((line) => line.slice(0, 512 * 1024)),
  );
  assert.match(letters[0].headers, /^cause:not an event: key must be a string.*,partition:0,offset:1$/);
  assert.equal(letters[1].headers, "cause:v is 2, and this release reads 1,partition:0,offset:2");
  assert.equal(letters[2].headers, "cause:the user is empty,partition:0,offset:3");
});

test("lag is backlog, and the sweeper waits for it, until `seawall consume` runs", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { ...NO_CONSUMER, likes: { idle_time: "1s" } } });
  const { client } = site;
  const ledger = new Ledger(site);
  await ledger.like("post", users(300));
  await parked(client, 300);
  await eventuallyEqual(() => client.backlog(), 300);
  await eventuallyEqual(() => client.metric("seawall_backlog"), 300);
  await eventuallyEqual(() => client.metric("seawall_kafka_lag"), 300);

  // By this age the sweeper has had several rounds in which the post was idle.
  await eventually(async () => (await client.status()).oldest_ms! > 5000);
  assert.deepEqual(await client.likers("post"), []);
  assert.equal(await client.metric("seawall_lanes_swept_total"), 0);
  assert.equal(await client.count("post"), 300);

  const consumer = await startConsumer(t, site.origins[0]);
  await ledger.check();
  await eventuallyEqual(() => heads(site, "post"), []);
  assert.equal(await client.count("post"), 300);
  await consumer.stop();
  assert.equal(consumer.exitCode, 0);
});

test("the reconciler and the removal of a user wait for events that are still in Kafka", async (t) => {
  const site = await startKafkaSite(t, servers, { config: NO_CONSUMER });
  const [origin] = site.origins;
  const ledger = new Ledger(site);
  const first = await startConsumer(t, origin, "first");
  await ledger.like("post", users(50));
  await ledger.check();
  await first.stop();
  await ledger.like("post", ["late"]);
  await parked(origin.client, 1);

  const reconciled = origin.cli("reconcile", "--all");
  await eventually(async () => (await site.sql("SELECT 1 FROM jobs WHERE held_until > NOW(6)")).length > 0);
  const refused = await origin.client.admin("DELETE", "/admin/users/late");
  assert.equal(refused.status, 503, refused.text);
  assert.deepEqual(await site.sql("SELECT 1 FROM likes WHERE user='late'"), []);

  await startConsumer(t, origin, "second");
  assert.match((await reconciled).stdout, /repaired 0\./);
  await eventually(async () => (await origin.client.admin("DELETE", "/admin/users/late")).ok());
  assert.deepEqual(await origin.client.likers("post"), users(50).toSorted());
});

test("a subject that is reloaded after a wipe of Redis gets the events that were still in Kafka", async (t) => {
  const site = await startKafkaSite(t, servers, { config: NO_CONSUMER });
  const { client } = site;
  const ledger = new Ledger(site);
  await ledger.like("post", users(200));
  await parked(client, 200);
  await servers.redis.onPrimaries("FLUSHALL");

  await ledger.like("post", users(200, "later"));
  await ledger.like("post", ["user0"], false);
  await parked(client, 401);
  assert.equal((await heads(site, "post")).length, 16);
  await eventuallyEqual(() => client.count("post"), 200);

  await startConsumer(t, site.origins[0]);
  await ledger.check();
  assert.deepEqual([await client.liked("post", "user0"), await client.liked("post", "user1")], [false, true]);
});

test("a tombstone waits for the backlog, and once it has expired a replay does not bring its like back", async (t) => {
  const site = await startKafkaSite(t, servers, { config: { ...NO_CONSUMER, likes: { tombstone_ttl: "2s" } } });
  const [origin] = site.origins;
  const ledger = new Ledger(site);
  await ledger.like("post", ["kept", "gone"]);
  await parked(origin.client, 2);

  // The unlike goes round Kafka, so the topic holds only the like.
  await origin.stop();
  const direct = await site.addOrigin({ config: { kafka: { produce: false } } });
  await direct.start();
  await ledger.like("post", ["gone"], false, direct.client);
  const overdue = "SELECT user FROM tombstones WHERE version < (UNIX_TIMESTAMP() - 7) * 1000000";
  await eventuallyEqual(() => site.sql(overdue), [{ user: "gone" }]);

  const first = await startConsumer(t, origin, "first");
  await eventuallyEqual(() => site.sql("SELECT user FROM likes"), [{ user: "kept" }], PATIENCE_MS);
  await first.stop();
  await eventually(() => kafka.rewind(site.name, site.name), PATIENCE_MS);
  await parked(direct.client, 2);
  await startConsumer(t, origin, "second");
  await ledger.check(direct.client);
  assert.equal(await direct.client.liked("post", "gone"), false);
});

test("switching Kafka on and off strands nothing", async (t) => {
  const site = await startSite(servers, { config: { kafka: undefined } });
  t.after(() => site.stop());
  const [without] = site.origins;
  const ledger = new Ledger(site);
  const section = { brokers: [kafka.address], topic: site.name, group: site.name };
  const producing = await site.addOrigin({ config: { kafka: { ...section, consume: false } } });
  const draining = await site.addOrigin({ config: { kafka: { ...section, produce: false } } });
  assert.match((await without.cli("consume")).stderr, /`seawall consume` needs a \[kafka\] section/);

  await ledger.like("post", users(500));
  await without.stop();
  await kafkaReady((await producing.start()).client);
  await ledger.like("post", users(100), false, producing.client);
  await eventuallyEqual(async () => (await producing.client.status()).outbox, 0);
  await producing.stop();

  // The section has been removed too early.
  await without.start();
  await eventually(() => without.log().includes("likes wait in Kafka"));
  assert.equal(await without.client.backlog(), null);
  await ledger.like("post", users(10));

  await draining.start();
  await ledger.like("post", users(100, "last"), true, draining.client);
  await draining.client.drain(PATIENCE_MS);
  await without.client.drain(PATIENCE_MS);
  assert.equal(await draining.client.metric("seawall_kafka_produced_total"), 0);
  await draining.stop();
  await ledger.check();
});
