import assert from "node:assert/strict";
import { test } from "node:test";
import { cacheStatus } from "../edge/rig.ts";
import { eventually, eventuallyEqual, fresh, serversForFile, together } from "../../tools/stack/index.ts";
import {
  anotherOrigin,
  assertProblem,
  itemLoads,
  keysOf,
  numbered,
  refusalOf,
  siteForTest,
  untilFilterReady,
} from "./rig.ts";
import { readPage, siteOnTable, testSourceRows } from "./source-rows.ts";

const servers = await serversForFile("single");

testSourceRows(servers);

test("a broken query stops the start, with its namespace and its cause", async (context) => {
  const site = await siteForTest(context, servers);
  for (const [query, cause] of [
    ["SELECT id FROM shop.goods WHERE id = ?", /must hold :ids once/],
    ["SELEKT id FROM shop.goods WHERE id IN (:ids)", /SQL syntax/],
    ["SELECT id FROM shop.gods WHERE id IN (:ids)", /shop\.gods' doesn't exist/],
    ["SELECT id, prise FROM shop.goods WHERE id IN (:ids)", /Unknown column 'prise'/],
    ["SELECT name FROM shop.goods WHERE id IN (:ids)", /a column named id/],
    ["SELECT id, name, price AS name FROM shop.goods WHERE id IN (:ids)", /two columns named name/],
    ["SELECT id FROM shop.goods WHERE id IN (:ids) AND price > ?", /no parameter but :ids/],
    ["SELECT id FROM shop.goods WHERE id IN (UUID_TO_BIN(:ids))", /must stand bare in IN.*set id_type/],
    ["DELETE FROM shop.goods WHERE id IN (:ids)", /a column named id/],
  ] as const) {
    const said = await refusalOf(site, { namespaces: { goods: { source: { query } } } });
    assert.match(said, /namespaces\.goods\.source: /);
    assert.match(said, cause);
  }
});

test('a source\'s error is never cached as "not found", and the last good value is served stale', async (context) => {
  const site = await siteOnTable(context, servers, "id VARCHAR(9) PRIMARY KEY", { max_stale: "2s" });
  const { client } = site;
  await site.sql("INSERT INTO goods VALUES ('read'), ('unread')");
  (await client.item("read", "goods")).ok();
  await site.sql("RENAME TABLE goods TO away");
  (await client.admin("POST", "/admin/flush/goods")).ok();

  assertProblem(await client.item("unread", "goods"), 503, /MySQL/);
  const { items, errors } = await readPage(site, ["unread"]);
  assert.deepEqual([items, errors.unread.status], [{}, 503]);
  assert.deepEqual(await keysOf(site, "i*:goods:unread"), []);
  assert.match(site.origins[0].log(), /goods' doesn't exist/);
  await eventually(async () => assert.match(cacheStatus((await client.item("read", "goods")).ok()), /ttl=-\d/));
  await eventually(async () => assertProblem(await client.item("read", "goods"), 503, /max_stale/));

  await site.sql("RENAME TABLE away TO goods");
  assert.deepEqual(await readPage(site, ["read", "unread"]), {
    items: { read: { id: "read" }, unread: { id: "unread" } },
  });
});

test("a row that is too large fails alone", async (context) => {
  const site = await siteOnTable(context, servers, "id VARCHAR(9) PRIMARY KEY, body MEDIUMTEXT");
  await site.sql("INSERT INTO goods VALUES ('small', ''), ('large', REPEAT('x', 1048576))");
  const { items, errors } = await readPage(site, ["small", "large"]);
  assert.deepEqual(items, { small: { id: "small", body: "" } });
  assert.match(errors.large.detail, /the limit is 1048576/);
});

test("an id with two different rows fails alone, and names the query", async (context) => {
  const site = await siteOnTable(context, servers, "id VARCHAR(9), price INT");
  await site.sql("INSERT INTO goods VALUES ('two', 1), ('two', 2), ('alike', 1), ('alike', 1)");
  const { items, errors } = await readPage(site, ["two", "alike"]);
  assert.deepEqual(items, { alike: { id: "alike", price: 1 } });
  assert.match(errors.two.detail, /namespaces\.goods\.source\.query gives 2 rows/);
});

test("10,000 ids are invalidated in one call, and a bad one is named", async (context) => {
  const site = await siteOnTable(context, servers, "id VARCHAR(9) PRIMARY KEY, price INT");
  const ids = numbered("", 10_000);
  const invalidate = (...more: string[]) => site.client.admin("POST", "/admin/invalidate/goods", { ids: more });
  const prices = async () =>
    Object.values((await readPage(site, ["0", "5000", "9999"])).items).map((it: any) => it.price);
  await site.sql("INSERT INTO goods VALUES ?", [ids.map((id) => [id, 1])]);
  assert.deepEqual(await prices(), [1, 1, 1]);
  await site.sql("UPDATE goods SET price = 2");
  assertProblem(await invalidate(...ids, "more"), 400, /the limit is 10000/);
  assertProblem(await invalidate("0", ""), 400, /ids\[1\]: the id is empty/);
  const startedAt = performance.now();
  (await invalidate(...ids)).ok();
  context.diagnostic(`${Math.round(performance.now() - startedAt)} ms`);
  assert.deepEqual(await prices(), [2, 2, 2]);
  await site.client.drain();
});

test("namespaces on one server share their connections, each in its own time zone", async (context) => {
  const user = fresh();
  await servers.mysql.sql(`CREATE USER ${user}; GRANT SELECT ON shop.goods TO ${user}`);
  const url = `${servers.mysql.url.replace("root", user)}/shop`;
  const query = "SELECT id, @@time_zone AS zone FROM goods WHERE id IN (:ids)";
  const zones = numbered("+0", 6).map((hours) => `${hours}:00`);
  const namespaces = Object.fromEntries(
    zones.map((time_zone, index) => [index, { items: "public", source: { url, query, time_zone } }]),
  );
  const site = await siteForTest(context, servers, { config: { namespaces } });
  for (const [index, zone] of [...zones.entries()].toReversed()) {
    assert.deepEqual((await site.client.item("kettle", `${index}`)).json(), { id: "kettle", zone });
  }
  // One of them is the probe's.
  await eventuallyEqual(
    () => site.sql("SELECT COUNT(*) AS open FROM information_schema.processlist WHERE user = ?", [user]),
    [{ open: 2 }],
  );
  assert.equal(await itemLoads(site), 6);
  const unknown = { namespaces: { 0: { source: { time_zone: "Mars/Olympus" } } } };
  assert.match(await refusalOf(site, unknown), /time_zone.*Mars\/Olympus/);
});

test("a source has its own connection, and needs only the right to select", async (context) => {
  const user = fresh();
  await servers.mysql.sql(`CREATE USER ${user}; GRANT SELECT ON shop.goods TO ${user}`);
  const source = {
    url: `${servers.mysql.url.replace("root", user)}/shop`,
    query: "SELECT id, CURRENT_USER() AS reader FROM goods WHERE id IN (:ids)",
  };
  const { client } = await siteForTest(context, servers, { config: { namespaces: { goods: { source } } } });
  assert.deepEqual((await client.item("kettle", "goods")).json(), { id: "kettle", reader: `${user}@%` });
});

test("a second delete after source_lag removes what was read from a lagging source", async (context) => {
  const site = await siteOnTable(context, servers, "id VARCHAR(9) PRIMARY KEY, price INT", { source_lag: "2s" });
  const price = async () => (await site.client.item("a", "goods")).json<{ price: number }>().price;
  await site.sql("INSERT INTO goods VALUES ('a', 1)");
  (await site.client.admin("POST", "/admin/invalidate/goods/a")).ok();
  assert.equal(await price(), 1);
  await site.sql("UPDATE goods SET price = 2");
  assert.deepEqual(await together(3, price), [1, 1, 1]);
  await eventuallyEqual(price, 2);
  assert.equal(await itemLoads(site), 2);
});

test("a namespace that is given a source is no longer held to its old Bloom filter", async (context) => {
  const site = await siteForTest(context, servers);
  await untilFilterReady(site);
  const source = { query: "SELECT id FROM shop.goods WHERE id IN (:ids)" };
  const { client } = await anotherOrigin(site, { namespaces: { posts: { source } } });
  assert.deepEqual((await client.item("kettle")).json(), { id: "kettle" });
});
