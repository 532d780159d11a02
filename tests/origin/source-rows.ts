// How a site's own rows are found and turned into items, on any engine.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { mergeConfigs } from "../../tools/stack/config.ts";
import { type Config, fresh, type Servers, type Site } from "../../tools/stack/index.ts";
import { assertProblem, numbered, rowsRead, siteForTest } from "./rig.ts";

/** A site whose `goods` are all the columns of a new table, which is also called `goods`. */
export async function siteOnTable(
  context: TestContext,
  servers: Servers,
  columns: string,
  settings: Config = {},
): Promise<Site> {
  const name = fresh();
  await servers.mysql.sql(`CREATE DATABASE ${name}; CREATE TABLE ${name}.goods (${columns})`);
  const goods = mergeConfigs(
    { memory_ttl: "0s", source: { query: "SELECT * FROM goods WHERE id IN (:ids)" } },
    settings,
  );
  return siteForTest(context, servers, { name, config: { namespaces: { goods } } });
}

export async function readPage(site: Site, ids: string[]): Promise<{ items: Record<string, unknown>; errors?: any }> {
  const { items, errors } = (
    await site.client.service("/v1/batch/read", { ns: "goods", ids, items: true })
  ).json<any>();
  return errors ? { items, errors } : { items };
}

export function testSourceRows(servers: Servers, { hasJsonType = true } = {}): void {
  test("a row becomes a JSON object, with nothing rounded", async (context) => {
    const nested = '{"sizes":[1,{"é":null}]}';
    const columns: [type: string, literal: string, json: unknown][] = [
      ["TINYINT", "-5", -5],
      ["INT UNSIGNED", "4294967295", 4_294_967_295],
      ["BIGINT", "-9223372036854775808", "-9223372036854775808"],
      ["BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"],
      ["DECIMAL(30,2)", "12345678901234567890.10", "12345678901234567890.10"],
      ["FLOAT", "0.1", 0.1],
      ["DOUBLE", "1.5e300", 1.5e300],
      ["TEXT CHARSET utf8mb4", String.raw`'"🦀"\n\\'`, '"🦀"\n\\'],
      ["VARCHAR(9) CHARSET latin1", "'é'", "é"],
      ["VARCHAR(9) COLLATE utf8mb4_bin", "'text'", "text"],
      ["ENUM('red','blue')", "'blue'", "blue"],
      ["SET('a','b')", "'a,b'", "a,b"],
      ["VARBINARY(9)", "x'00ff10'", "AP8Q"],
      ["BLOB", "'text'", "dGV4dA=="],
      ["JSON", `'${nested}'`, hasJsonType ? JSON.parse(nested) : nested],
      ["DATE", "'2030-01-02'", "2030-01-02"],
      ["DATETIME(3)", "'2030-01-02 03:04:05.060'", "2030-01-02T03:04:05.060000Z"],
      ["DATETIME", "'2030-01-02'", "2030-01-02T00:00:00Z"],
      ["DATETIME", "'0000-00-00'", null],
      ["TIMESTAMP", "'2030-01-02 03:04:05'", "2030-01-02T01:04:05Z"],
      ["TIME", "'-100:02:03'", "-100:02:03"],
      ["YEAR", "2030", 2030],
      ["INT", "NULL", null],
    ];
    const definitions = columns.map(([type], index) => `c${index} ${type}`);
    const site = await siteOnTable(context, servers, `id VARCHAR(9) PRIMARY KEY, ${definitions.join()}`);
    await site.sql(
      `SET sql_mode = '', time_zone = '+02:00'; INSERT INTO goods VALUES ('a', ${columns.map(([, literal]) => literal).join()})`,
    );
    const expected = Object.fromEntries(columns.map(([, , json], index) => [`c${index}`, json]));
    assert.deepEqual((await site.client.item("a", "goods")).json(), { id: "a", ...expected });
  });

  test("a row is found only by an id that is byte-equal to its own, and ids stay text", async (context) => {
    const site = await siteOnTable(context, servers, "id VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY");
    await site.sql("INSERT INTO goods VALUES ('SKU1'), ('é'), ('it''s?:ids')");
    const near = ["sku1", "SKU1 ", "e", "') OR 1=1 -- ", "%"];
    for (const id of near) assert.equal((await site.client.item(id, "goods")).status, 404, id);
    const found = ["SKU1", "é", "it's?:ids"];
    assert.deepEqual(await readPage(site, ["Sku1", ...found]), {
      items: { Sku1: null, ...Object.fromEntries(found.map((id) => [id, { id }])) },
    });
  });

  test("a numeric key is found by its plain digits alone, and by the index", async (context) => {
    const site = await siteOnTable(context, servers, "id BIGINT UNSIGNED PRIMARY KEY, name TEXT");
    const large = "9007199254740993";
    await site.sql("INSERT INTO goods (id) VALUES ?", [[...numbered("", 2000), large].map((id) => [id])]);
    const near = ["007", "7.0", "7a", "abc", "-1", "1e400", "9".repeat(80), "🦀", "9007199254740992"];
    for (const id of near) assert.equal((await site.client.item(id, "goods")).status, 404, id);
    const others = [...near.map((id) => ` ${id}`), "-2", "18446744073709551615", "18446744073709551616"];
    assert.deepEqual(await readPage(site, [...others, "7", large]), {
      items: {
        ...Object.fromEntries(others.map((id) => [id, null])),
        7: { id: "7", name: null },
        [large]: { id: large, name: null },
      },
    });
    assert.ok((await rowsRead(site, "goods")) < 100, `${await rowsRead(site, "goods")} rows`);
  });

  test("a numeric key that is altered to text is found as text at once", async (context) => {
    const site = await siteOnTable(context, servers, "id INT PRIMARY KEY");
    await site.sql("INSERT INTO goods VALUES (-7)");
    assert.deepEqual((await site.client.item("-7", "goods")).json(), { id: -7 });
    await site.sql("ALTER TABLE goods MODIFY id VARCHAR(9); INSERT INTO goods VALUES ('a')");
    assert.deepEqual((await site.client.item("a", "goods")).json(), { id: "a" });
  });

  test("an invalidation reaches the row under any spelling that the table takes for its id", async (context) => {
    for (const [type, own, other, last] of [
      ["VARCHAR(9) COLLATE utf8mb4_general_ci", "Café", "CAFE ", "Café"],
      ["VARCHAR(9) COLLATE utf8mb4_general_ci", "foo", "FOO", "FOO"],
      ["INT", "7", "007", "+7"],
    ]) {
      const site = await siteOnTable(context, servers, `id ${type} PRIMARY KEY, price INT`);
      const change = async (statement: string, id: string) => {
        await site.sql(statement, [id]);
        (await site.client.admin("POST", "/admin/invalidate/goods", { ids: [id] })).ok();
        const reply = await site.client.item(own, "goods");
        return reply.status === 404 ? null : reply.json<{ price: number }>().price;
      };
      assert.equal(await change("INSERT INTO goods VALUES (?, 1)", own), 1);
      assert.equal(await change("UPDATE goods SET price = 2 WHERE id = ?", other), 2, own);
      assert.equal(await change("DELETE FROM goods WHERE id = ?", last), null, own);
    }
  });

  test("a binary key is found by its text, and by the index", async (context) => {
    const uuid = "6ccd780c-baba-1026-9564-5b8c656024db";
    for (const [type, id_type, id, stored] of [
      ["BINARY(16)", "uuid", uuid, "x'6ccd780cbaba102695645b8c656024db'"],
      ["BINARY(16)", "uuid-swapped", uuid, "x'1026baba6ccd780c95645b8c656024db'"],
      ["VARBINARY(9)", "hex", "00ff00", "x'00ff00'"],
      ["BINARY(9)", undefined, "abc", "'abc'"],
      ["CHAR(9) BINARY", undefined, "abc", "'abc'"],
    ] as const) {
      const site = await siteOnTable(context, servers, `id ${type} PRIMARY KEY, price INT`, { source: { id_type } });
      await site.sql(`INSERT INTO goods (id) VALUES ?; INSERT INTO goods VALUES (${stored}, 1)`, [
        numbered("", 500).map((each) => [each]),
      ]);
      const { items, errors } = await readPage(site, [id, id.toUpperCase(), "🦀", "f".repeat(99)]);
      assert.deepEqual([errors, Object.values(items).filter(Boolean).length], [undefined, 1], type);
      assert.partialDeepStrictEqual(items[id], id_type ? { id, price: 1 } : { price: 1 });
      assert.ok((await rowsRead(site, "goods")) < 20);
    }
  });

  test("a source in local time has its own NOW(), and its times come out as the same moments", async (context) => {
    for (const [time_zone, winter, summer, hours] of [
      ["-03:30", "2030-01-02T15:30:00.500000Z", "2030-07-02T15:30:00Z", [-3.5]],
      ["Europe/Berlin", "2030-01-02T11:00:00.500000Z", "2030-07-02T10:00:00Z", [1, 2]],
    ] as [string, string, string, number[]][]) {
      const query =
        "SELECT *, TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), NOW()) / 60e0 AS ahead FROM goods WHERE id IN (:ids)";
      const columns = "id INT PRIMARY KEY, winter DATETIME(1), summer DATETIME, stamp TIMESTAMP NULL, day DATE";
      const site = await siteOnTable(context, servers, columns, { source: { time_zone, query } });
      await site.sql(`SET time_zone = '+00:00';
        INSERT INTO goods VALUES (1, '2030-01-02 12:00:00.5', '2030-07-02 12:00', '2030-07-02 12:00', '2030-07-02')`);
      const { ahead, ...item } = (await site.client.item("1", "goods")).json<{ ahead: number }>();
      assert.deepEqual(item, { id: 1, winter, summer, stamp: "2030-07-02T12:00:00Z", day: "2030-07-02" });
      assert.ok(hours.includes(ahead), `${ahead}`);
    }
  });

  test("the documented casts give numbers and booleans", async (context) => {
    const booleans = hasJsonType ? ", CAST(stock > 0 AS JSON) AS in_stock, CAST(is_new = 1 AS JSON) AS is_new" : "";
    const query = `SELECT id, CAST(stock > 0 AS DOUBLE) AS some, CAST(is_new + 0 AS DOUBLE) AS bit ${booleans}
      FROM goods WHERE id IN (:ids)`;
    const site = await siteOnTable(context, servers, "id INT PRIMARY KEY, stock INT, is_new BIT(1)", {
      source: { query },
    });
    await site.sql("INSERT INTO goods VALUES (1, 0, 1)");
    const expected = { id: 1, some: 0, bit: 1, ...(hasJsonType && { in_stock: false, is_new: true }) };
    assert.deepEqual((await site.client.item("1", "goods")).json(), expected);
  });

  for (const charset of ["latin1", "utf8mb3"]) {
    test(`an id that a ${charset} column cannot hold is not found, and spares its neighbours`, async (context) => {
      const site = await siteOnTable(context, servers, `id VARCHAR(20) CHARSET ${charset} PRIMARY KEY`);
      await site.sql("INSERT INTO goods VALUES ('a'), ('é')");
      assertProblem(await site.client.item("🦞", "goods"), 404, /no such item/);
      assert.deepEqual(await readPage(site, ["a", "🦀", "é", "b🦀"]), {
        items: { a: { id: "a" }, "🦀": null, é: { id: "é" }, "b🦀": null },
      });
    });
  }
}
