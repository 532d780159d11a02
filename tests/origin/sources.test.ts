import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { cacheStatus } from "../edge/rig.ts";
import {
  type Config,
  eventually,
  eventuallyEqual,
  fresh,
  serversForFile,
  type Site,
  together,
} from "../../tools/stack/index.ts";
import {
  anotherOrigin,
  assertProblem,
  itemLoads,
  keysOf,
  numbered,
  refusalOf,
  rowsRead,
  siteForTest,
  untilFilterReady,
} from "./rig.ts";

const servers = await serversForFile("single");

/** A site whose `goods` are all the columns of a new table, which is also called `goods`. */
async function siteOnTable(context: TestContext, columns: string, settings: Config = {}): Promise<Site> {
  const name = fresh();
  await servers.mysql.sql(`CREATE DATABASE ${name}; CREATE TABLE ${name}.goods (${columns})`);
  const goods = { memory_ttl: "0s", ...settings, source: { query: "SELECT * FROM goods WHERE id IN (:ids)" } };
  return siteForTest(context, servers, { name, config: { namespaces: { goods } } });
}

async function readPage(site: Site, ids: string[]): Promise<{ items: Record<string, unknown>; errors?: any }> {
  const { items, errors } = (
    await site.client.service("/v1/batch/read", { ns: "goods", ids, items: true })
  ).json<any>();
  return errors ? { items, errors } : { items };
}

test("a row becomes a JSON object, with nothing rounded", async (context) => {
  const columns: [type: string, literal: string, json: unknown][] = [
    ["TINYINT", "-5", -5],
    ["INT UNSIGNED", "4294967295", 4_294_967_295],
    ["BIGINT", "-9223372036854775808", "-9223372036854775808"],
    ["BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"],
    ["DECIMAL(30,2)", "12345678901234567890.10", "12345678901234567890.10"],
    ["FLOAT", "0.1", 0.1],
    ["DOUBLE", "1.5e300", 1.5e300],
    ["TEXT", String.raw`'"🦀"\n\\'`, '"🦀"\n\\'],
    ["VARCHAR(9) CHARSET latin1", "'é'", "é"],
    ["VARCHAR(9) COLLATE utf8mb4_bin", "'text'", "text"],
    ["ENUM('red','blue')", "'blue'", "blue"],
    ["SET('a','b')", "'a,b'", "a,b"],
    ["VARBINARY(9)", "x'00ff10'", "AP8Q"],
    ["BLOB", "'text'", "dGV4dA=="],
    ["JSON", `'{"sizes":[1,{"é":null}]}'`, { sizes: [1, { é: null }] }],
    ["DATE", "'2030-01-02'", "2030-01-02"],
    ["DATETIME(3)", "'2030-01-02 03:04:05.060'", "2030-01-02T03:04:05.060000Z"],
    ["DATETIME", "'2030-01-02'", "2030-01-02T00:00:00Z"],
    ["DATETIME", "'0000-00-00'", null],
    ["TIMESTAMP", "'2030-01-02 03:04:05+02:00'", "2030-01-02T01:04:05Z"],
    ["TIME", "'-100:02:03'", "-100:02:03"],
    ["YEAR", "2030", 2030],
    ["INT", "NULL", null],
  ];
  const definitions = columns.map(([type], index) => `c${index} ${type}`);
  const site = await siteOnTable(context, `id VARCHAR(9) PRIMARY KEY, ${definitions.join()}`);
  await site.sql(`SET sql_mode = ''; INSERT INTO goods VALUES ('a', ${columns.map(([, literal]) => literal).join()})`);
  const expected = Object.fromEntries(columns.map(([, , json], index) => [`c${index}`, json]));
  assert.deepEqual((await site.client.item("a", "goods")).json(), { id: "a", ...expected });
});

test("a row is found only by an id that is byte-equal to its own, and ids stay text", async (context) => {
  const site = await siteOnTable(context, "id VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY");
  await site.sql("INSERT INTO goods VALUES ('SKU1'), ('é'), ('it''s?:ids')");
  const near = ["sku1", "SKU1 ", "e", "') OR 1=1 -- ", "%"];
  for (const id of near) assert.equal((await site.client.item(id, "goods")).status, 404, id);
  const found = ["SKU1", "é", "it's?:ids"];
  assert.deepEqual(await readPage(site, ["Sku1", ...found]), {
    items: { Sku1: null, ...Object.fromEntries(found.map((id) => [id, { id }])) },
  });
});

test("a numeric key is found by its plain digits alone, and by the index", async (context) => {
  const site = await siteOnTable(context, "id BIGINT UNSIGNED PRIMARY KEY, name TEXT");
  const large = "9007199254740993";
  await site.sql("INSERT INTO goods (id) VALUES ?", [[...numbered("", 2000), large].map((id) => [id])]);
  const near = ["007", "7.0", "7a", "abc", "-1", "1e400", "9".repeat(80), "🦀", "9007199254740992"];
  for (const id of near) assert.equal((await site.client.item(id, "goods")).status, 404, id);
  const others = near.map((id) => ` ${id}`);
  assert.deepEqual(await readPage(site, [...others, "7", large]), {
    items: {
      ...Object.fromEntries(others.map((id) => [id, null])),
      7: { id: "7", name: null },
      [large]: { id: large, name: null },
    },
  });
  assert.ok((await rowsRead(site, "goods")) < 100, `${await rowsRead(site, "goods")} rows`);
});

for (const charset of ["latin1", "utf8mb3"]) {
  test(`an id that a ${charset} column cannot hold is not found, and spares its neighbours`, async (context) => {
    const site = await siteOnTable(context, `id VARCHAR(20) CHARSET ${charset} PRIMARY KEY`);
    await site.sql("INSERT INTO goods VALUES ('a'), ('é')");
    assertProblem(await site.client.item("🦞", "goods"), 404, /no such item/);
    assert.deepEqual(await readPage(site, ["a", "🦀", "é", "b🦀"]), {
      items: { a: { id: "a" }, "🦀": null, é: { id: "é" }, "b🦀": null },
    });
  });
}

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
    ["DELETE FROM shop.goods WHERE id IN (:ids)", /a column named id/],
  ] as const) {
    const said = await refusalOf(site, { namespaces: { goods: { source: { query } } } });
    assert.match(said, /namespaces\.goods\.source: /);
    assert.match(said, cause);
  }
});

test('a source\'s error is never cached as "not found", and the last good value is served stale', async (context) => {
  const site = await siteOnTable(context, "id VARCHAR(9) PRIMARY KEY", { max_stale: "2s" });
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
  const site = await siteOnTable(context, "id VARCHAR(9) PRIMARY KEY, body MEDIUMTEXT");
  await site.sql("INSERT INTO goods VALUES ('small', ''), ('large', REPEAT('x', 1048576))");
  const { items, errors } = await readPage(site, ["small", "large"]);
  assert.deepEqual(items, { small: { id: "small", body: "" } });
  assert.match(errors.large.detail, /the limit is 1048576/);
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
  const site = await siteOnTable(context, "id VARCHAR(9) PRIMARY KEY, price INT", { source_lag: "2s" });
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
