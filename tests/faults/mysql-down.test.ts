import assert from "node:assert/strict";
import { test } from "node:test";
import { assertUnavailable, query, readCount } from "../edge/rig.ts";
import {
  eventually,
  eventuallyEqual,
  fresh,
  serversForFile,
  type Site,
  startRedis,
  together,
  whileFrozen,
} from "../../tools/stack/index.ts";
import {
  age,
  assertConverged,
  assertNoWaiting,
  isStale,
  keysOf,
  likeAll,
  likedPost,
  OUTAGES,
  siteForTest,
  untilStatus,
  users,
} from "./rig.ts";

const servers = await serversForFile("cluster");
const { mysql, redis } = servers;

function untilNoticed(site: Site): Promise<void> {
  return untilStatus(site, (state) => !state.mysql.up);
}

async function forgetInRedis(site: Site, id: string): Promise<void> {
  for (const key of await redis.keys(`${site.name}:*:posts:${id}`)) await redis.command("DEL", key);
}

for (const [how, whileAway] of OUTAGES) {
  test(`with MySQL ${how}, nothing waits, likes queue in Redis, and what may be old says so`, async (context) => {
    const site = await siteForTest(context, servers, { origins: 2 });
    const [writer, reader] = site.origins.map((origin) => origin.client);
    const [loaded, cold] = [await likedPost(site), await likedPost(site)];
    await writer.putItem(loaded.id, { title: "Tides" });
    await writer.drain();
    await eventuallyEqual(() => reader.count(loaded.id), 200);
    await eventually(async () => (await reader.item(loaded.id)).ok());
    await forgetInRedis(site, cold.id);
    const newcomers = users(100);

    await whileAway([mysql], async () => {
      await untilNoticed(site);
      await assertNoWaiting(() => likeAll(writer, loaded.id, newcomers));
      await assertNoWaiting(() => likeAll(writer, cold.id, cold.likers.slice(50), false));
      const { backlog, outbox } = await writer.status();
      assert.equal(backlog, null);
      assert.ok(outbox! >= 250);

      // Redis holds all of one post, and so knows it exactly.
      await eventuallyEqual(() => reader.count(loaded.id), 300);
      assert.equal(await reader.liked(loaded.id, newcomers[0]), true);
      // Of the other it holds only the unlikes.
      assert.equal(await reader.liked(cold.id, cold.likers[50]), false);
      assertUnavailable(
        await reader.call("GET", `/v1/me/liked/posts?id=${cold.id}`, { token: reader.token(cold.likers[0]) }),
      );
      assert.deepEqual((await reader.like(cold.id, cold.likers[0])).json(), {
        liked: true,
        changed: null,
        count: null,
      });
      await assertNoWaiting(async () => assertUnavailable(await readCount(reader, cold.id)));
      assert.deepEqual((await reader.call("GET", `/v1/counts/posts?${query([loaded.id, cold.id])}`)).json(), {
        counts: { [loaded.id]: 300, [cold.id]: null },
      });
      await assertNoWaiting(async () => assertUnavailable(await reader.item(fresh(), "goods")));
      assertUnavailable(await writer.admin("PUT", `/admin/items/posts/${loaded.id}`, { title: "Lost" }));

      for (const kind of ["i", "t"]) {
        const [key] = await redis.keys(`${site.name}:*:${kind}:posts:${loaded.id}`);
        await redis.command("DEL", key);
      }
      await eventually(async () => {
        const [item, count] = [await reader.item(loaded.id), await readCount(reader, loaded.id)];
        assert.deepEqual([item.json(), isStale(item)], [{ title: "Tides" }, true]);
        assert.deepEqual([count.json(), isStale(count)], [{ count: 300 }, true]);
      });
    });

    await assertConverged(site, loaded.id, [...loaded.likers, ...newcomers]);
    await assertConverged(site, cold.id, cold.likers.slice(0, 50));
  });
}

test("likes that are under way when MySQL freezes are taken, and a count that lacks them is stale", async (context) => {
  const site = await siteForTest(context, servers, { config: { namespaces: { posts: { max_stale: "4s" } } } });
  const { id, likers } = await likedPost(site, 1);
  await eventuallyEqual(() => site.client.count(id), 1);
  const newcomers = users(40);
  await whileFrozen([mysql], async () => {
    for (const reply of await together(40, (index) => site.client.like(id, newcomers[index]))) reply.ok();
    await eventually(async () => isStale((await readCount(site.client, id)).ok()));
    const refusal = await eventually(async () => {
      const reply = await readCount(site.client, id);
      assertUnavailable(reply);
      return reply;
    });
    assert.match(refusal.detail, /max_stale/);
  });
  await assertConverged(site, id, [...likers, ...newcomers]);
});

test("the outbox grows to its limit, likes then get 503, and none that was acknowledged is lost", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 1, outbox_limit: 100 } } });
  const { id, likers } = await likedPost(site, 10);
  const newcomers = users(100);
  await whileFrozen([mysql], async () => {
    await untilNoticed(site);
    for (const user of newcomers) (await site.client.like(id, user)).ok();
    await assertNoWaiting(async () => assertUnavailable(await site.client.like(id, fresh())));
    assert.equal((await site.client.status()).outbox, 100);
  });
  await assertConverged(site, id, [...likers, ...newcomers]);
  (await site.client.like(id, fresh())).ok();
});

test("where only MySQL can make a like safe, it gets 503", async (context) => {
  const lone = await startRedis("single");
  context.after(() => lone.stop());
  const strict = await siteForTest(context, servers, { config: { likes: { ack: "database" } } });
  const unreplicated = await siteForTest(context, { ...servers, redis: lone });
  const sites = [strict, unreplicated];
  const posts = await Promise.all(sites.map((site) => likedPost(site)));

  await whileFrozen([mysql], async () => {
    const like = async (index: number) => assertUnavailable(await sites[index].client.like(posts[index].id, "late"));
    await together(sites.length, like);
    for (const [index, site] of sites.entries()) {
      await untilNoticed(site);
      await assertNoWaiting(() => like(index));
    }
  });
  for (const [index, site] of sites.entries()) {
    await likeAll(site.client, posts[index].id, ["late"]);
    await assertConverged(site, posts[index].id, [...posts[index].likers, "late"]);
  }
});

test("with both tiers away nothing hangs, and the origin is alive but not ready", async (context) => {
  const site = await siteForTest(context, servers);
  const { id, likers } = await likedPost(site);
  await whileFrozen([mysql, ...redis.nodes], async () => {
    await eventually(async () => assertUnavailable(await site.client.call("GET", "/readyz")));
    (await site.client.call("GET", "/healthz")).ok();
    await assertNoWaiting(async () => assertUnavailable(await site.client.like(id, fresh())));
    await assertNoWaiting(async () => assertUnavailable(await readCount(site.client, fresh())));
  });
  await assertConverged(site, id, likers);
});

test("MySQL does not say what a like changed while the outbox holds its large slice's likes from the outage", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 1 } } });
  const { id, likers } = await likedPost(site, 600);
  await age(site, id);
  await eventuallyEqual(() => keysOf(site, "h", id), []);
  const [outbox] = await redis.keys(`${site.name}:*:outbox-state`);
  await redis.command("HSET", outbox, "leased_until", Date.now() + 600_000);
  await whileFrozen([mysql], async () => {
    await untilNoticed(site);
    await likeAll(site.client, id, ["ann", "bob"]);
  });
  await untilStatus(site, (state) => state.mysql.up);

  assert.deepEqual((await site.client.like(id, "ann")).json(), { liked: true, changed: null, count: null });
  await redis.command("HDEL", outbox, "leased_until");
  await assertConverged(site, id, [...likers, "ann", "bob"]);
});
