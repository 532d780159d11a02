import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh, serversForFile, type Site } from "../../tools/stack/index.ts";
import { assertConverged, likeAll, likedPost, siteForTest, users } from "../faults/rig.ts";
import { likesOf, NO_MEMORY, readCount, whileHeld } from "./rig.ts";

const servers = await serversForFile("cluster");
const { redis } = servers;

async function setAside(site: Site): Promise<number> {
  return (await site.client.admin("GET", "/admin/status")).json<{ set_aside: number }>().set_aside;
}

/** The status and the metrics count the same rows, and `seawall doctor` fails with these words. */
async function assertReported(site: Site, words: RegExp): Promise<void> {
  await eventually(async () => {
    const rows = await setAside(site);
    return rows > 0 && rows === (await site.client.metric("seawall_set_aside"));
  });
  const { status, stdout } = await site.origins[0].cli("doctor");
  assert.match(stdout, words);
  assert.notEqual(status, 0);
}

/** Some posts with one like each, whose counts Redis holds. */
async function cachedPosts(site: Site): Promise<string[]> {
  const ids = users(40);
  await site.client.batch(likesOf(ids));
  await site.client.drain();
  for (const id of ids) await eventually(async () => (await readCount(site.client, id)).isFromRedis);
  return ids;
}

async function assertFreshFromRedis(site: Site, ids: readonly string[]): Promise<void> {
  for (const id of ids) {
    assert.deepEqual(await readCount(site.client, id), { count: 1, isStale: false, isFromRedis: true });
  }
}

test("likes whose rows are locked are set aside and reported, and are stored when the lock ends", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  const [locked, other, more] = [await likedPost(site), fresh(), users(200)];
  await whileHeld(site, `SELECT 1 FROM lane_counts WHERE ns = 'posts' AND id = '${locked.id}'`, async () => {
    await likeAll(site.client, locked.id, more);
    await likeAll(site.client, locked.id, locked.likers.slice(0, 50), false);
    await likeAll(site.client, other, more);
    await eventuallyEqual(() => site.client.likers(other), more.toSorted(), 20_000);
    await eventuallyEqual(async () => (await site.client.status()).backlog, 0);
    await assertReported(site, new RegExp(`stuck_likes.*posts:${locked.id}`));

    assert.equal((await site.client.likers(locked.id)).length, 200);
    for (const { client } of site.origins) {
      assert.equal(await client.count(locked.id), 350);
      assert.equal(await client.liked(locked.id, more[0]), true);
      assert.equal((await readCount(client, other)).isStale, false);
    }
  });
  await eventuallyEqual(() => setAside(site), 0);
  await assertConverged(site, locked.id, [...locked.likers.slice(50), ...more]);
  assert.doesNotMatch((await site.origins[0].cli("doctor")).stdout, /stuck_likes/);
});

test("with no Redis, a locked subject stops failing the batches that it shares with others", async (context) => {
  const site = await siteForTest(context, servers, { redis: false });
  const [locked, other] = [await likedPost(site), fresh()];
  const acknowledged: string[] = [];
  await whileHeld(site, `SELECT 1 FROM lane_counts WHERE ns = 'posts' AND id = '${locked.id}'`, async () => {
    await eventually(async () => {
      const user = fresh();
      const results = await site.client.batch([locked.id, other].map((id) => ({ ns: "posts", id, user, liked: true })));
      return results.every((result) => !("error" in result)) && acknowledged.push(user) > 0;
    }, 30_000);
    assert.equal(await site.client.liked(other, acknowledged[0]), true);
    await assertReported(site, new RegExp(`stuck_likes.*posts:${locked.id}`));
  });
  await eventuallyEqual(() => setAside(site), 0);
  assert.equal(await site.client.liked(locked.id, acknowledged[0]), true);
});

test("repairs that cannot be read block no later one, and leave counts fresh and in Redis", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const ids = await cachedPosts(site);
  const rows = Array.from({ length: 16 * 64 }, (_, number) => `(${number % 16}, ${number}, NOW(6), x'ff')`);
  await site.sql(`INSERT INTO repairs (lane, number, due_at, records) VALUES ${rows.join()}`);
  for (const id of users(20)) await site.client.putItem(id, {});
  await site.client.drain(12_000, rows.length);

  await assertReported(site, /`unreadable` has 1024 rows/);
  await eventually(() => assertFreshFromRedis(site, ids), 2000);
});

test("a roll-up and an outbox entry that cannot be read are kept, and hold no like back", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 1 } } });
  const [{ id, likers }, more] = [await likedPost(site), users(200)];
  await site.sql("INSERT INTO rollups (lane, number, due_at, records) VALUES (0, 1, NOW(6), x'fe')");
  const [outbox] = await redis.keys(`${site.name}:*:outbox`);
  await redis.command("XADD", outbox, "*", "size", 1, "changes", Buffer.from([0xff]));
  await likeAll(site.client, id, more);

  await site.client.drain(12_000, 2);
  await assertConverged(site, id, [...likers, ...more], 2);
  assert.deepEqual(await site.sql("SELECT likes FROM subjects"), [{ likes: 400 }]);
  const kept = await site.sql("SELECT HEX(records) AS records FROM unreadable ORDER BY records");
  assert.deepEqual(kept, [{ records: "01FE" }, { records: "02FF" }]);
  await assertReported(site, /`unreadable` has 2 rows/);
});

test("one late repair makes its own count stale, and leaves the others fresh and in Redis", async (context) => {
  const site = await siteForTest(context, servers, { config: NO_MEMORY });
  const [late, ...others] = await cachedPosts(site);
  const total = Buffer.from(`\x01\x01\x05posts${String.fromCharCode(late.length)}${late}`);
  await site.sql("INSERT INTO repairs VALUES (0, 1, NOW(6) + INTERVAL 1 SECOND, ?)", [total]);
  // It cannot be retired while it is locked.
  await whileHeld(site, "SELECT 1 FROM repairs WHERE lane = 0 AND number = 1", async () => {
    await eventually(async () => (await readCount(site.client, late)).isStale);
    await assertFreshFromRedis(site, others);
  });
  await eventually(() => assertFreshFromRedis(site, [late]));
});
