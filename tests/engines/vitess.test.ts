import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  eventuallyEqual,
  serversForFile,
  type Site,
  startServers,
  type VitessServer,
} from "../../tools/stack/index.ts";
import { assertConverged, likeAll, users } from "../faults/rig.ts";
import { siteForTest } from "../origin/rig.ts";
import { describeShape } from "../shapes/behaviour.ts";
import { assertCopies, furnish } from "../shapes/copying.ts";

const servers = await serversForFile("single", { mysqlEngine: "vitess" });
const vitess = servers.mysql as VitessServer;
const { backend } = vitess;

/** Asks each shard's own database, behind Vitess's back. */
function onShards<T>(site: Site, statement: string): Promise<T[][]> {
  return Promise.all(vitess.databasesOf(site.name).map((database) => backend.sql<T>(statement, [], database)));
}

async function likesOnShards(site: Site): Promise<number[]> {
  return (await onShards<{ likes: number }>(site, "SELECT COUNT(*) AS likes FROM likes")).map(([{ likes }]) => likes);
}

describeShape("Vitess", servers, { origins: 2, config: { redis: { timeout: "5s" } } });

test("lanes spread evenly over the shards, and a user's reads go to one", async (context) => {
  const site = await siteForTest(context, servers, { redis: false });
  await likeAll(site.client, "post", users(500));
  const lanes = await onShards<{ lane: number }>(site, "SELECT DISTINCT lane FROM likes ORDER BY lane");
  assert.deepEqual(
    lanes.map((rows) => rows.map(({ lane }) => lane).join()),
    ["0,2,4,6,8,10,12,14", "1,3,5,7,9,11,13,15"],
  );

  const ids = users(20);
  await site.client.batch(ids.map((id) => ({ ns: "posts", id, user: "ann", liked: true })));
  await site.client.drain();
  const reads = `SELECT SUM(count_star) AS total FROM performance_schema.events_statements_summary_by_digest
    WHERE schema_name = DATABASE() AND digest_text LIKE 'SELECT % FROM \`likes\` FORCE%'`;
  const readsNow = async () => (await onShards<{ total: number }>(site, reads)).map(([{ total }]) => total);
  const [before, token] = [await readsNow(), site.client.token("ann")];
  (await site.client.call("GET", `/v1/me/liked/posts?id=${ids.join("&id=")}`, { token })).ok();
  assert.equal((await site.client.call("GET", "/v1/me/likes/posts", { token })).json<any>().likes.length, 20);
  assert.deepEqual((await readsNow()).map((total, shard) => total - before[shard]).toSorted(), [0, 2]);
});

for (const [shape, redis] of [
  ["with Redis", true],
  ["with no Redis", false],
] as const) {
  test(`${shape}, a write that commits on one shard and not on the other loses and doubles nothing`, async (context) => {
    const site = await siteForTest(context, servers, { redis });
    const [fans, [, failing]] = [users(200), vitess.databasesOf(site.name)];
    // The last statement of the transaction fails, after its likes and tallies have been written.
    const trigger = "CREATE TRIGGER fail BEFORE INSERT ON rollups FOR EACH ROW SIGNAL SQLSTATE '45000'";
    await backend.sql(trigger, [], failing);
    for (let attempt = 0; attempt < 2; attempt++) {
      const reply = await site.client.service("/v1/batch/likes", {
        ops: fans.map((user) => ({ ns: "posts", id: "post", user, liked: true })),
      });
      assert.match(reply.text, /503/);
    }
    const [committed, missing] = await likesOnShards(site);
    assert.ok(committed > 50 && committed < 150 && missing === 0, `${committed} and ${missing}`);

    await backend.sql("DROP TRIGGER fail", [], failing);
    await likeAll(site.client, "post", fans);
    await assertConverged(site, "post", fans);
    assert.deepEqual(await likesOnShards(site), [committed, fans.length - committed]);
    await eventuallyEqual(() => site.sql("SELECT total FROM subjects"), [{ total: fans.length }]);
  });
}

test("Vitess with no MySQL behind it counts as down, and is found again", async (context) => {
  const { client } = await siteForTest(context, servers);
  await backend.kill();
  await eventually(async () => !(await client.status()).mysql.up).finally(() => backend.start());
  await likeAll(client, "post", ["ann"]);
  assert.deepEqual(await client.likers("post"), ["ann"]);
});

test("everything moves from MySQL with 16 lanes to Vitess with 256, and back", async (context) => {
  const plain = await startServers({ redis: "single" });
  const source = await siteForTest(context, plain);
  await furnish(source);
  const target = await siteForTest(context, servers, { origins: 0, config: { likes: { lanes: 256 } } });
  const back = await siteForTest(context, plain, { origins: 0 });
  context.after(() => plain.stop());
  await Promise.all([target.addOrigin(), back.addOrigin()]);
  await assertCopies(source, target);
  await assertCopies(target, back);
});
