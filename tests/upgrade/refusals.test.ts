// What `migrate` must not do, and how it says so.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type Config, eventuallyEqual, freePort, HOST, serversForFile, type Site } from "../../tools/stack/index.ts";
import { dumpMysql } from "../../tools/upgrade/dumps/mysql.ts";
import { dumpRedis } from "../../tools/upgrade/dumps/redis.ts";
import { fixture, LANES, restoreFixture } from "../../tools/upgrade/fixture.ts";
import { migrate, PATIENT } from "./rig.ts";

const servers = await serversForFile("cluster");
const nowhere = `${HOST}:${await freePort()}`;
const REDIS_AWAY = { redis: { urls: [`redis://${nowhere}`] } };

async function assertRefused(site: Site, config: Config, cause: RegExp, ...flags: string[]): Promise<void> {
  const outboxes = async () => (await dumpRedis(site)).filter(([name]) => name === "XADD");
  const before = [await dumpMysql(site), await outboxes()];
  const origin = await site.addOrigin({ config: { ...PATIENT, ...config } });
  const { status, stderr } = await origin.cli("migrate", ...flags);
  assert.match(stderr, cause);
  assert.equal(status, 1);
  assert.deepEqual([await dumpMysql(site), await outboxes()], before);
}

/** Renews one lane's note of life while `work` runs, as an origin of format 1 does. */
async function besideOldOrigin(site: Site, work: Promise<unknown>): Promise<void> {
  const [, state] = fixture.redis().find(([, key]) => key.endsWith(":outbox-state"))!;
  const done = work.then(() => true);
  do await servers.redis.command("HSET", `${site.name}:${state}`, "alive_at", Date.now());
  while (!(await Promise.race([done, sleep(100, false)])));
}

test("a live origin of format 1 is refused, and one that is stopping is waited for", async () => {
  const site = await restoreFixture(servers);
  await besideOldOrigin(site, assertRefused(site, {}, /an origin of format 1 is still running/));
  const migrated = migrate(await site.addOrigin({ config: PATIENT }));
  await besideOldOrigin(site, sleep(1_000));
  assert.match(await migrated, /^Migrated the schema from version 1 to 2\.$/m);
});

test("a config that would miss the outboxes of format 1 is refused", async () => {
  const site = await restoreFixture(servers);
  const lanes = new RegExp(`likes.lanes is 8, but this database was started with ${LANES}`);
  await assertRefused(site, { likes: { lanes: 8 } }, lanes);
  await assertRefused(site, { redis: undefined }, /needs its \[redis\] section/);
  await assertRefused(site, REDIS_AWAY, /every primary in redis\.urls must answer.*Redis is unavailable/);
});

test("Redis is not switched while it or Kafka is away, nor off while likes wait in Kafka", async () => {
  const site = await restoreFixture(servers);
  await migrate(await site.addOrigin({ config: PATIENT }));
  await assertRefused(site, REDIS_AWAY, /every primary in redis\.urls must answer/, "--redis=off");
  await assertRefused(site, {}, /likes still wait in Kafka: run `seawall consume`/, "--redis=off");
  const kafkaAway = { kafka: { brokers: [nowhere] } };
  await assertRefused(site, kafkaAway, /cannot tell whether likes still wait in Kafka/, "--redis=off");

  // A switch that was cut off after this point must be able to finish, since no consumer can start any more.
  await site.sql("UPDATE settings SET value=0 WHERE name='redis'");
  await migrate(await site.addOrigin({ config: PATIENT }), "--redis=off");
  assert.deepEqual(await servers.redis.keys(`${site.name}:*`), []);
  await assertRefused(site, REDIS_AWAY, /every primary in redis\.urls must answer/, "--redis=on");
});

test("keys of format 2 from before a restored backup are not believed", async (t) => {
  const site = await restoreFixture(servers);
  t.after(() => site.stop());
  const origin = await site.addOrigin({ config: PATIENT });
  const backup = await dumpMysql(site);
  await migrate(origin);
  await origin.start();
  (await origin.client.like("quiet", "after the backup")).ok();
  await eventuallyEqual(() => site.sql("SELECT liked FROM likes WHERE user='after the backup'"), [{ liked: 1 }]);
  await eventuallyEqual(() => origin.client.count("quiet"), 7);
  await origin.stop();

  await site.sql("DROP DATABASE ??; CREATE DATABASE ??", [site.name, site.name]);
  await site.sql(backup);
  await migrate(origin);
  await origin.start();
  assert.equal(await origin.client.liked("quiet", "after the backup"), false);
  assert.equal(await origin.client.count("quiet"), 6);
});
