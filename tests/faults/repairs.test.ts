import assert from "node:assert/strict";
import { test } from "node:test";
import { eventuallyEqual, fresh, serversForFile, type Site, whileFrozen } from "../../tools/stack/index.ts";
import { assertConverged, likeAll, siteForTest, untilStatus, users } from "./rig.ts";

const LANES = 16;
const servers = await serversForFile("single");
const { redis, mysql } = servers;

const waitingRepairs = async (site: Site) => (await site.client.status()).repairs;

test("a backlog of repairs that hold one like each is replayed in few rounds", async (context) => {
  const site = await siteForTest(context, servers);
  const [id, likers] = [fresh(), users(64)];
  await whileFrozen(redis.nodes, async () => {
    await untilStatus(site, ({ lanes_down }) => lanes_down === LANES);
    for (const user of likers) await likeAll(site.client, id, [user]);
    for (let doubling = 0; doubling < 7; doubling++) {
      // The step is far larger than the spread of the real numbers, so no two rows get the same.
      const step = 2 ** (40 + doubling);
      await site.sql("INSERT INTO repairs SELECT lane, number - ?, due_at, records FROM repairs", [step]);
    }
    assert.ok((await waitingRepairs(site))! >= 8192);
  });
  await assertConverged(site, id, likers);

  const [{ rounds }] = await mysql.sql<{ rounds: number }>(
    `SELECT SUM(count_star) AS rounds FROM performance_schema.events_statements_summary_by_digest
    WHERE schema_name = ? AND digest_text LIKE 'DELETE FROM _repairs_%'`,
    [site.name],
  );
  assert.ok(rounds > 0 && rounds < 64, `${rounds} rounds`);
});

test("repairs are retired past a transaction that is adding one", async (context) => {
  const site = await siteForTest(context, servers);
  const writer = await mysql.connect(site.name);
  context.after(() => writer.end());
  await writer.query("BEGIN; INSERT INTO repairs (lane, number, due_at, records) VALUES (0, 1, NOW(6), '')");
  // With no replica, each lane's likes are committed with a repair.
  await likeAll(site.client, fresh(), users(200));
  await eventuallyEqual(() => waitingRepairs(site), 0);
});

test("a repair that cannot be read is set aside, and holds up no other", async (context) => {
  const site = await siteForTest(context, servers);
  await site.sql("INSERT INTO repairs (lane, number, due_at, records) VALUES (0, 1, NOW(6), x'017f')");
  await likeAll(site.client, fresh(), users(200));
  await eventuallyEqual(() => waitingRepairs(site), 0);
  assert.deepEqual(await site.sql("SELECT HEX(records) AS records FROM unreadable"), [{ records: "00017F" }]);
});
