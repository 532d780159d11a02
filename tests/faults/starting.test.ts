import assert from "node:assert/strict";
import { test } from "node:test";
import { assertUnavailable } from "../edge/rig.ts";
import { eventually, eventuallyEqual, serversForFile, whileFrozen } from "../../tools/stack/index.ts";
import { assertConverged, likeAll, likedPost, OUTAGES, siteForTest, users } from "./rig.ts";

const servers = await serversForFile("cluster");
const { mysql, redis } = servers;

for (const [how, whileAway] of OUTAGES) {
  for (const [tier, processes] of Object.entries({ Redis: redis.nodes, MySQL: [mysql] })) {
    test(`an origin starts while ${tier} is ${how}, takes likes, and finds it when it returns`, async (context) => {
      await redis.healthy();
      const site = await siteForTest(context, servers);
      const { id, likers } = await likedPost(site);
      await eventuallyEqual(() => site.client.count(id), likers.length);
      const newcomers = users(50);
      await site.stop();
      await whileAway(processes, async () => {
        await site.origins[0].start();
        await likeAll(site.client, id, newcomers);
        await eventuallyEqual(() => site.client.count(id), 250);
      });
      await assertConverged(site, id, [...likers, ...newcomers]);
      await eventuallyEqual(async () => (await site.client.item("none", "goods")).status, 404);
    });
  }
}

test("an origin starts while Redis is busy with someone's script", async (context) => {
  await redis.healthy();
  const [node] = await redis.primaries();
  const site = await siteForTest(context, servers, { config: { redis: { urls: [node.url] } } });
  await site.stop();
  await node.command("CONFIG", "SET", "busy-reply-threshold", 10);
  const script = node.command("EVAL", "while true do end", 0).catch(() => {});
  try {
    await eventually(() => assert.rejects(node.command("DBSIZE"), /BUSY/));
    await site.origins[0].start();
    await likeAll(site.client, "post", ["alice"]);
  } finally {
    await node.command("SCRIPT", "KILL");
    await script;
  }
  await assertConverged(site, "post", ["alice"]);
});

test("an origin starts, and an export runs, while MySQL is read-only", async (context) => {
  await redis.healthy();
  const site = await siteForTest(context, servers);
  const { id, likers } = await likedPost(site, 3);
  await site.stop();
  await mysql.sql("SET GLOBAL super_read_only = ON");
  try {
    await site.origins[0].start();
    await eventuallyEqual(() => site.client.count(id), 3);
    assert.match((await site.origins[0].cli("export")).stdout, new RegExp(likers[0]));
  } finally {
    await mysql.sql("SET GLOBAL read_only = OFF");
  }
  await likeAll(site.client, id, ["alice"]);
  await assertConverged(site, id, [...likers, "alice"]);
});

test("an origin that started without MySQL stops once it sees that the database is not its own", async (context) => {
  await redis.healthy();
  const site = await siteForTest(context, servers);
  const misfit = await site.addOrigin({ config: { likes: { lanes: 4, ack: "database" } } });
  await whileFrozen([mysql], async () => {
    await misfit.start();
    assertUnavailable(await misfit.client.like("post", "alice"));
  });
  await eventuallyEqual(() => misfit.exitCode, 1);
  assert.match(misfit.log(), /likes\.lanes is 4, but this database was started with 16/);
});
