import assert from "node:assert/strict";
import { test } from "node:test";
import { eventuallyEqual, fresh, serversForFile, type Site, together, whileFrozen } from "../../tools/stack/index.ts";
import {
  age,
  assertConverged,
  keysOf,
  likeAll,
  likedPost,
  membersOf,
  siteForTest,
  sweeperPass,
  untilStatus,
  users,
} from "./rig.ts";

const servers = await serversForFile("cluster");
const { redis, mysql } = servers;

function untilSwept(site: Site, id: string): Promise<void> {
  return eventuallyEqual(() => keysOf(site, "[hm]*", id), []);
}

test("an idle subject leaves Redis, one in use stays, and each is as exact as before", async (context) => {
  const site = await siteForTest(context, servers);
  const [idle, used] = [await likedPost(site), await likedPost(site)];
  await age(site, idle.id);
  await untilSwept(site, idle.id);
  await eventuallyEqual(() => site.client.metric("seawall_lanes_swept_total"), 16);
  assert.equal((await keysOf(site, "h", used.id)).length, 16);

  await assertConverged(site, idle.id, idle.likers);
  assert.equal(await site.client.liked(idle.id, idle.likers[0]), true);
  assert.deepEqual((await site.client.like(idle.id, idle.likers[1])).json(), {
    liked: true,
    changed: false,
    count: 200,
  });
  assert.deepEqual((await site.client.like(idle.id, idle.likers[2], false)).json(), {
    liked: false,
    changed: true,
    count: 199,
  });
});

test("after a long tail has gone idle, all that Redis keeps of it expires", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { idle_time: "1s", lanes: 4 } } });
  const ids = users(600, "tail");
  await site.client.batch(ids.map((id) => ({ ns: "posts", id, user: "alice", liked: true })));
  await site.client.liked("tail-never-liked", "bob");
  await untilSwept(site, "tail-[0-9]*");
  await eventuallyEqual(() => redis.keys(`${site.name}:*:resident`), []);
  const left = await redis.keys(`${site.name}:*:posts:tail-*`);
  assert.ok(left.length > 0);
  const lives = await together(40, (index) => redis.command<number>("PTTL", left.at(index - 20)!), 4);
  assert.ok(!lives.includes(-1));
});

test("what MySQL lacks is never swept", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { idle_time: "1s" } } });
  const [id, likers] = [fresh(), users(200)];
  await whileFrozen([mysql], async () => {
    await untilStatus(site, (state) => !state.mysql.up);
    await likeAll(site.client, id, likers);
    const held = await keysOf(site, "[hm]*", id);
    for (let pass = 1; pass <= 3; pass++) await sweeperPass(site);
    assert.equal(await site.client.metric("seawall_lanes_swept_total"), 0);
    assert.deepEqual(await keysOf(site, "[hm]*", id), held);
    assert.equal(await site.client.liked(id, likers[0]), true);
  });
  await untilSwept(site, id);
  await assertConverged(site, id, likers);
});

test("a primary above its memory target is swept long before the idle time", async (context) => {
  const roomy = await siteForTest(context, servers);
  const tight = await siteForTest(context, servers, { config: { likes: { redis_target_mb: 1 } } });
  const [kept, swept] = [await likedPost(roomy), await likedPost(tight)];
  await untilSwept(tight, swept.id);
  await assertConverged(tight, swept.id, swept.likers);
  assert.equal((await keysOf(roomy, "h", kept.id)).length, 16);

  // With no target of its own, a site takes three quarters of maxmemory.
  context.after(() => redis.onPrimaries("CONFIG", "SET", "maxmemory", "4gb"));
  for (const node of await redis.primaries()) {
    await node.command("CONFIG", "SET", "maxmemory", Math.round(1.1 * Number((await node.info("memory")).used_memory)));
  }
  await untilSwept(roomy, kept.id);
});

test("an old unlike leaves both tiers, and a like that came after one stays", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: { likes: { tombstone_ttl: "3s" } } });
  const { id, likers } = await likedPost(site, 800);
  const [gone, returned] = [likers.slice(0, 700), likers.slice(700, 750)];
  await likeAll(site.client, id, [...gone, ...returned], false);
  await site.client.drain();
  await likeAll(site.client, id, returned);
  await site.client.drain();

  const tables = "SELECT (SELECT COUNT(*) FROM likes) AS `rows`, (SELECT COUNT(*) FROM tombstones) AS tombstones";
  await eventuallyEqual(() => site.sql(tables), [{ rows: 100, tombstones: 0 }]);
  await eventuallyEqual(() => membersOf(site, id), likers.slice(700).toSorted());
  await assertConverged(site, id, likers.slice(700));
});
