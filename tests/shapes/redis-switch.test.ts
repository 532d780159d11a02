// A database is used with Redis or without, and changes over only on request.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, type Origin, serversForFile, whileFrozen } from "../../tools/stack/index.ts";
import { numbered, refusalOf, siteForTest } from "../origin/rig.ts";

// Only a replica's word lets a like be acknowledged while it is still in an outbox.
const servers = await serversForFile("cluster");
const NO_REDIS = { redis: undefined };

async function switchRedis(origin: Origin, state: "on" | "off"): Promise<void> {
  const { status, stderr } = await origin.cli("migrate", "--redis", state);
  assert.equal(status, 0, stderr);
}

for (const database of ["sqlite", "mysql"] as const) {
  test(`${database}: an origin that disagrees is refused, and switching both ways loses no like`, async (context) => {
    const site = await siteForTest(context, servers, { database });
    const [withRedis, users] = [site.origins[0], numbered("fan", 300)];
    await withRedis.client.putItem("a", { v: 1 });
    await withRedis.client.likeAll("a", users);
    assert.deepEqual((await withRedis.client.item("a")).json(), { v: 1 });
    const busy = await withRedis.cli("migrate", "--redis", "off");
    assert.equal(busy.status, 1);
    assert.match(busy.stderr, /origin/);
    await withRedis.stop();
    assert.match(await refusalOf(site, NO_REDIS), /seawall migrate --redis off/);
    const without = site.origins[1];

    await switchRedis(withRedis, "off");
    await switchRedis(withRedis, "off");
    assert.deepEqual(await servers.redis.keys(`${site.name}:*`), []);
    assert.match(await refusalOf(site, {}), /seawall migrate --redis on/);
    await without.start();
    assert.equal(await without.client.count("a"), 300);
    await without.client.likeAll("a", users.slice(0, 100), false);
    await without.client.putItem("a", { v: 2 });
    await without.stop();

    await switchRedis(withRedis, "on");
    const { client } = await withRedis.start();
    assert.deepEqual([await client.count("a"), await client.liked("a", users[0])], [200, false]);
    assert.deepEqual((await client.item("a")).json(), { v: 2 });
    assert.deepEqual((await client.like("a", users[0])).json(), { liked: true, changed: true, count: 201 });
    await client.drain();
    assert.deepEqual(await client.likers("a"), [users[0], ...users.slice(100)].toSorted());
    assert.match((await withRedis.cli("reconcile", "--all")).stdout, /repaired 0\./);
  });
}

test("switching Redis off first commits the likes that only its outboxes hold", async (context) => {
  const site = await siteForTest(context, servers);
  const [withRedis, users] = [site.origins[0], numbered("fan", 400)];
  const { client } = withRedis;
  await client.likeAll("a", users.slice(0, 200));
  await client.drain();
  await whileFrozen([servers.mysql], async () => {
    await eventually(async () => !(await client.status()).mysql.up);
    await eventually(async () => (await client.likeAll("a", users.slice(200))).every((result) => "liked" in result));
    await withRedis.kill();
  });
  assert.deepEqual(await site.sql("SELECT COUNT(*) AS likes FROM likes"), [{ likes: 200 }]);

  await switchRedis(withRedis, "off");
  const without = await (await site.addOrigin({ config: NO_REDIS })).start();
  assert.deepEqual(await without.client.likers("a"), users.toSorted());
  await eventuallyEqual(() => without.client.count("a"), users.length);
});
