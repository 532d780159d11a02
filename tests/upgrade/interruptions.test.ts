// Whatever cuts a migration off, running `migrate` again ends as if nothing had.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test, type TestContext } from "node:test";
import { spawnGroup } from "../../tools/stack/child.ts";
import { type Origin, serversForFile, type Site } from "../../tools/stack/index.ts";
import { dumpSchema } from "../../tools/upgrade/dumps/mysql.ts";
import { LANES, restoreFixture, restoreInto } from "../../tools/upgrade/fixture.ts";
import { emptySite } from "../../tools/upgrade/scenario.ts";
import { goBack, statementsOfWayBack } from "../../tools/upgrade/way-back.ts";
import { type Tap, tappedSite, WRITING_LIKES } from "../origin/tap.ts";
import { contents, migrate, PATIENT } from "./rig.ts";

const servers = await serversForFile("cluster");
const undisturbed = await restoreFixture(servers);
const format1 = await dumpSchema(undisturbed);
await migrate(await undisturbed.addOrigin({ config: PATIENT }));
const wanted = await contents(undisturbed);

/** In the order in which `migrate` sends them. */
const STATEMENTS = [
  /REPLACE INTO settings/,
  /RENAME TABLE/,
  /ALTER TABLE likes/,
  /ALTER TABLE lane_counts/,
  /ALTER TABLE subjects/,
  /CREATE TABLE/,
  /INSERT IGNORE INTO repairs/,
  /INSERT INTO tombstones/,
  /DROP TABLE old_tombstones/,
  WRITING_LIKES,
  /INSERT INTO likes/,
  /INTO subjects \(/,
  /INSERT INTO settings \(name,value\) VALUES \('schema'/,
];

async function tappedFixture(t: TestContext): Promise<{ site: Site; tap: Tap; origin: Origin }> {
  const { site, tap } = await tappedSite(t, servers, { origins: 0, config: { ...PATIENT, likes: { lanes: LANES } } });
  return { site: await restoreInto(site), tap, origin: await site.addOrigin() };
}

/** The statement is on its way at the kill, so MySQL may still run it. */
async function killAt(statement: RegExp, origin: Origin, tap: Tap): Promise<void> {
  tap.hold(statement);
  const child = await spawnGroup([...origin.seawall, "migrate"], "ignore", {});
  const exit = once(child, "exit");
  await tap.untilHolding().finally(() => child.kill("SIGKILL"));
  assert.deepEqual(await exit, [null, "SIGKILL"]);
  tap.release();
}

test("a migration that is killed at each of its writes ends as an undisturbed one", async (t) => {
  const { site, tap, origin } = await tappedFixture(t);
  for (const statement of STATEMENTS) {
    assert.match((await origin.cli("serve")).stderr, /run `seawall migrate`/, `before ${statement}`);
    await killAt(statement, origin, tap);
  }
  assert.notDeepEqual(await servers.redis.keys(`${site.name}:1:*`), []);
  await migrate(origin);
  assert.deepEqual(await contents(site), wanted);
  const moved = "SELECT lane,number,records FROM repairs WHERE number < 100 ORDER BY number";
  assert.equal((await site.sql(moved)).length, 17);
  assert.deepEqual(await site.sql(moved), await undisturbed.sql(moved));
});

test("many tombstones are each moved once, to their lanes, though the move is killed in the middle", async (t) => {
  const { site, tap, origin } = await tappedFixture(t);
  // The release has put these users in their lanes. With few versions, a step ends among rows that share one.
  await site.sql(`CREATE TABLE expected
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 600)
    SELECT 1 + n % 7 AS version, ns, CAST(n AS BINARY) AS id, lane, visitor, user
    FROM numbers, (SELECT DISTINCT ns, lane, visitor, user FROM likes) AS users;
    INSERT INTO tombstones SELECT version, ns, id, visitor, user FROM expected`);
  const rows = (table: string) => site.sql(`SELECT * FROM ?? WHERE version < 9 ORDER BY 1,2,3,5,6`, [table]);
  const all = await rows("expected");

  await killAt(/FROM old_tombstones .* WHERE version>=/, origin, tap);
  const moved = (await rows("tombstones")).length;
  assert.ok(moved > 0 && moved < all.length / 2, `${moved} of ${all.length}`);
  await migrate(origin);
  assert.deepEqual(await rows("tombstones"), all);
});

test("tables that the release's own migrate left unfinished become those of a new database", async () => {
  const fresh = await emptySite(servers, LANES);
  await migrate(await fresh.addOrigin({ config: PATIENT }));
  assert.deepEqual(await dumpSchema(fresh), wanted.schema);
  // The release makes them in this order, and records the version last.
  const tables = ["settings", "likes", "like_counts", "subjects", "tombstones", "repairs", "items", "jobs"];
  for (const made of [1, 2, 3, 5, 8]) {
    const site = await emptySite(servers, LANES);
    for (const table of tables.slice(0, made)) await site.sql(format1[table]);
    assert.match(await migrate(await site.addOrigin({ config: PATIENT })), /^Migrated the schema .* to 2\.$/m);
    assert.deepEqual(await dumpSchema(site), wanted.schema, `after ${made} tables`);
  }
});

test("the way back needs Redis off, can be cut off anywhere, and ends in the tables of format 1", async () => {
  const site = await restoreFixture(servers);
  const origin = await site.addOrigin({ config: PATIENT });
  await migrate(origin);
  await assert.rejects(goBack(site), /'first run: seawall migrate --redis off' is violated/);
  assert.deepEqual(await contents(site), wanted);
  // This site has no Kafka whose consumers would clear the marks of the fixture's events.
  for (const key of await servers.redis.keys(`${site.name}:2:*:outbox-state`)) await servers.redis.command("DEL", key);

  const statements = statementsOfWayBack();
  const ends = statements.flatMap((text, index) => (/^(ALTER|RENAME|DROP) TABLE/m.test(text) ? [index + 1] : []));
  assert.equal(ends.length, 6);
  for (const end of ends) {
    await migrate(origin, "--redis=off");
    await site.sql(statements.slice(0, end).join("\n"));
    await migrate(origin);
    assert.deepEqual(await contents(site), { ...wanted, redis: [] }, statements[end - 1]);
  }

  await migrate(origin, "--redis=off");
  await goBack(site);
  assert.deepEqual(await dumpSchema(site), format1);
  assert.deepEqual(await site.sql("SELECT name,value FROM settings WHERE name <> 'forgotten' ORDER BY name"), [
    { name: "lanes", value: LANES },
    { name: "schema", value: 1 },
  ]);
});
