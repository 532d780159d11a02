// What the released origin left in MySQL, Redis and Kafka is all there after `migrate`, on new origins.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import { eventually, eventuallyEqual, type Origin, type Site, startServers } from "../../tools/stack/index.ts";
import { send } from "../../tools/upgrade/acknowledged.ts";
import { ADMIN_CHECKS, checkAll, drain, PUBLIC_CHECKS } from "../../tools/upgrade/checks.ts";
import { restoreRedis } from "../../tools/upgrade/dumps/redis.ts";
import { fixture, likeRows, restoreFixture } from "../../tools/upgrade/fixture.ts";
import { TOMBSTONE_DAYS } from "../../tools/upgrade/scenario.ts";
import { migrate, PATIENT } from "./rig.ts";

const servers = await startServers({ kafka: true });
after(() => Promise.all([servers.mysql, servers.kafka!, ...servers.redis.nodes].map((server) => server.kill())));
const [whole, partial, recent] = await Promise.all([1, 2, 3].map(() => restoreFixture(servers)));

async function upgrade(t: TestContext, site: Site): Promise<Origin> {
  t.after(() => site.stop());
  const origin = await site.addOrigin({ config: PATIENT });
  assert.match(await migrate(origin), /^Migrated the schema from version 1 to 2\.$/m);
  return origin;
}

/** One day the fixture's tombstones will be old enough to expire. Until then they are compared too. */
async function assertSettledRows(site: Site): Promise<void> {
  const oldest = (Date.now() - (TOMBSTONE_DAYS - 1) * 86_400_000) * 1_000;
  const kept = (rows: Record<string, unknown>[]) => rows.filter((row) => row.liked || Number(row.version) > oldest);
  assert.deepEqual(kept(await likeRows(site)), kept(fixture.settledRows()));
}

test("everything survives the upgrade", async (t) => {
  const [site, acknowledged] = [whole, fixture.acknowledged()];
  const origin = await upgrade(t, site);
  const other = await site.addOrigin({ config: PATIENT });

  await t.test("no key of format 1 is left", async () => {
    assert.deepEqual(await servers.redis.keys(`${site.name}:1:*`), []);
  });
  await t.test("the backlog reaches 0, with the rows that the release would have had", async () => {
    await Promise.all([origin.start(), other.start()]);
    await drain(origin);
    await assertSettledRows(site);
  });
  for (const [name, check] of Object.entries(PUBLIC_CHECKS)) {
    await t.test(name, async () => void (await check(other.client, acknowledged)));
  }
  for (const [name, check] of Object.entries(ADMIN_CHECKS)) {
    await t.test(name, async () => void (await check(origin, acknowledged)));
  }

  await t.test("an unlike still beats an older like that is replayed", async () => {
    await site.stop();
    await servers.kafka!.rewind(site.name, site.name);
    await origin.start();
    await eventually(async () => (await origin.client.metric("seawall_kafka_consumed_total")) > 0, 120_000);
    await checkAll(origin, acknowledged);
    await assertSettledRows(site);
  });

  await t.test("old likes can be undone, and old tombstones expire", async () => {
    await origin.stop();
    const hasty = await site.addOrigin({ config: { ...PATIENT, likes: { tombstone_ttl: "1s" } } });
    await hasty.start();
    await send(hasty.client, acknowledged, { id: "viral", users: ["fan5", "outbox2", "topic2"], liked: false });
    await send(hasty.client, acknowledged, { id: "viral", users: ["fan1", "newcomer"] });
    await drain(hasty);
    const left = "SELECT user FROM likes WHERE NOT liked UNION ALL SELECT user FROM tombstones";
    await eventuallyEqual(() => site.sql(left), []);
    await checkAll(hasty, acknowledged);
  });
});

test("a late entry in a format 1 outbox is reported, and taken over by another migrate", async (t) => {
  const [site, acknowledged] = [partial, fixture.acknowledged()];
  // These are held back, and arrive when the new origin has the subjects in its caches.
  const late = fixture.redis().filter(([name]) => name === "XADD");
  for (const key of new Set(late.map((entry) => entry[1]))) await servers.redis.command("DEL", `${site.name}:${key}`);
  const origin = await (await upgrade(t, site)).start();
  await drain(origin);
  assert.equal(await origin.client.liked("viral", "outbox2"), false);
  assert.equal(await origin.client.liked("viral", "fan3"), true);
  await origin.client.count("viral");
  assert.doesNotMatch(origin.log(), /format 1 outbox/);

  await restoreRedis(site, late);
  const other = await (await site.addOrigin({ config: PATIENT })).start();
  await eventually(() => /format 1 outbox/.test(other.log()));
  const { status, stdout } = await origin.cli("doctor");
  assert.match(stdout, /PROBLEM +format 1/);
  assert.equal(status, 1);

  const operations = late.reduce((sum, entry) => sum + Number(entry[4]), 0);
  const report = await migrate(origin);
  assert.match(report, new RegExp(`Took over ${operations} operations from format 1 outboxes\\.`));
  assert.deepEqual(await servers.redis.keys(`${site.name}:1:*`), []);
  assert.doesNotMatch((await origin.cli("doctor")).stdout, /PROBLEM +format 1/);
  await checkAll(origin, acknowledged);
  await assertSettledRows(site);
});

test("likes from before the upgrade are in the windows of the top lists", async (t) => {
  const twoHoursAgo = (Date.now() - 7_200_000) * 1000;
  await recent.sql("UPDATE likes SET liked_at = ?; UPDATE subjects SET changed_at = NOW(6)", [twoHoursAgo]);
  const origin = await (await upgrade(t, recent)).start();
  await drain(origin);
  const [{ count }] = await recent.sql<{ count: number }>(
    "SELECT COUNT(*) AS count FROM likes WHERE ns = 'posts' AND id = 'viral' AND liked AND liked_at >= ?",
    [twoHoursAgo - 86_400e6],
  );
  const { top } = (await origin.client.call("GET", "/v1/top/posts?window=24h")).json<{ top: object[] }>();
  assert.deepEqual(top[0], { id: "viral", count });
});
