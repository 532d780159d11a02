// What the follower makes of each kind of change, on any engine.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Servers } from "../../tools/stack/index.ts";
import { assertFollowed, GOODS, nameOf, watched, watchingSite } from "./rig.ts";

const UUID = "018f3c5a-7b2e-11ee-9c4d-1a2b3c4d0000";
const SHOP = `
  CREATE TABLE categories (id INT PRIMARY KEY, name TEXT);
  CREATE TABLE goods (id VARCHAR(20) PRIMARY KEY, category_id INT, name TEXT, KEY (category_id));
  CREATE TABLE prices (number INT PRIMARY KEY, price INT, goods_id VARCHAR(20), KEY (goods_id));
  INSERT INTO categories VALUES (1, 'pots'); INSERT INTO goods VALUES ('a', 1, 'old'), ('b', 1, 'pan')`;
const JOINED = watched("goods", {
  query: `SELECT g.id, CONCAT_WS(' ', g.name, c.name, (SELECT SUM(price) FROM prices WHERE goods_id = g.id)) AS name
          FROM goods g LEFT JOIN categories c ON c.id = g.category_id WHERE g.id IN (:ids)`,
  watch: [
    { table: "goods", id: "id" },
    { table: "prices", id: "goods_id" },
    { table: "categories", key: "id", ids: "SELECT id FROM goods WHERE category_id IN (:keys)" },
  ],
});
/** 16,384 rows, with a column `n`. */
const MANY = `(SELECT ROW_NUMBER() OVER () AS n FROM ${Array.from({ length: 7 }, (_, index) => `(SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) t${index}`)}) many`;

export function testChanges(servers: Servers, engine: "mysql" | "mariadb"): void {
  test("inserts, updates, deletes, changed keys, child rows and parents need no call and no flush", async (context) => {
    const site = await watchingSite(context, servers, SHOP, { goods: JOINED });
    await assertFollowed(site, "INSERT INTO goods VALUES ('é/1', NULL, 'new')", { "é/1": "new" });
    await assertFollowed(site, "UPDATE goods SET id = 'c', name = 'moved' WHERE id = 'é/1'", {
      "é/1": null,
      c: "moved",
    });
    await assertFollowed(site, "DELETE FROM goods WHERE id = 'c'", { c: null });
    await assertFollowed(site, "INSERT INTO prices VALUES (1, 5, 'A'), (2, 1, NULL)", { a: "old pots 5" });
    await assertFollowed(site, "UPDATE prices SET goods_id = 'b' WHERE number = 1", { a: "old pots", b: "pan pots 5" });
    await assertFollowed(site, "FLUSH BINARY LOGS; UPDATE categories SET name = 'tins'", {
      a: "old tins",
      b: "pan tins 5",
    });

    const minimal = "SET binlog_row_image = MINIMAL;";
    await assertFollowed(site, `${minimal} UPDATE goods SET name = 'lean' WHERE id = 'a'`, { a: "lean tins" });
    const flush = /lacks goods_id for a row of \w+\.prices; set binlog_row_image/;
    await assertFollowed(site, `${minimal} UPDATE prices SET price = 7`, { b: "pan tins 7" }, { flush });
  });

  test("keys of every type are read from the log", async (context) => {
    const bytes = UUID.replaceAll("-", "");
    const keys = [
      ["INT UNSIGNED", "4294967295", "4294967295"],
      ["MEDIUMINT UNSIGNED", "16777215", "16777215"],
      ["BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"],
      ["BIGINT", "-7", "-7"],
      ["DECIMAL(20,0)", "12345678901234567890", "12345678901234567890"],
      ["CHAR(9) CHARACTER SET latin1", "'sku'", "sku"],
      ["CHAR(100)", "'é'", "é"],
      ["BINARY(8)", "'sku'", "sku"],
      ["BINARY(16)", `x'${bytes}'`, UUID, "uuid"],
      ["BINARY(16)", `x'11ee7b2e018f3c5a${bytes.slice(16)}'`, UUID, "uuid-swapped"],
      ["VARBINARY(9)", "x'ff00'", "ff00", "hex"],
      ...(engine === "mariadb" ? [UUID, UUID.replace("11ee", "71ee")].map((id) => ["UUID", `'${id}'`, id]) : []),
    ];
    const others = "at DATETIME(3) DEFAULT NOW(3), doc JSON, kind ENUM('x') DEFAULT 'x', flag BIT(1) DEFAULT 1";
    const tables = keys.map(([type], index) => `CREATE TABLE t${index} (${others}, id ${type} PRIMARY KEY, name TEXT)`);
    const namespaces = keys.map((key, index) => [`t${index}`, watched(`t${index}`, { id_type: key[3] })]);
    const site = await watchingSite(context, servers, tables.join(";"), Object.fromEntries(namespaces));
    const read = () => Promise.all(keys.map(([, , id], index) => nameOf(site, id, `t${index}`)));
    assert.deepEqual(new Set(await read()), new Set([null]));
    const inserts = keys.map(([, key], index) => `INSERT INTO t${index} (doc, id, name) VALUES ('[1]', ${key}, 'new')`);
    await assertFollowed(site, inserts.join(";"), { [keys[0][2]]: "new" }, { ns: "t0" });
    assert.deepEqual(await read(), Array(keys.length).fill("new"));
    const flush = /cannot be read as an id/;
    await assertFollowed(site, "INSERT INTO t5 (id, name) VALUES ('é', 'new')", { é: "new" }, { ns: "t5", flush });
  });

  test("what cannot be read as rows flushes the namespace, and says why", async (context) => {
    const site = await watchingSite(context, servers);
    const flushes = (change: string, a: string | null, flush: RegExp) => assertFollowed(site, change, { a }, { flush });
    await flushes("SET binlog_format = STATEMENT; UPDATE goods SET name = 'said'", "said", /logged as a statement/);
    await flushes("TRUNCATE goods", null, /TRUNCATE was run on \w+\.goods/);
    assert.match((await site.client.status()).sources.goods.watch!.last_flush!, /^20\d\d-.*Z: TRUNCATE was run/);

    const swap = `CREATE TABLE next (name TEXT, id VARCHAR(20) PRIMARY KEY); INSERT INTO next VALUES ('swapped', 'a');
                  RENAME TABLE goods TO last, next TO goods`;
    await flushes(swap, "swapped", /RENAME was run/);
    await assertFollowed(site, "DROP TABLE last; UPDATE goods SET name = 'followed'", { a: "followed" });
    const unlogged = "SET sql_log_bin = 0; ALTER TABLE goods ADD first INT FIRST; SET sql_log_bin = 1";
    await flushes(`${unlogged}; UPDATE goods SET name = 'shifted'`, "shifted", /has been altered/);
    const huge = `BEGIN; INSERT INTO goods (id) SELECT n FROM ${MANY}; UPDATE goods SET name = 'many'; COMMIT`;
    await flushes(huge, "many", /more than 10000 items/);
  });

  test("an XA transaction shows when it commits, long after its rows were logged", async (context) => {
    const site = await watchingSite(context, servers);
    const connection = await servers.mysql.connect(site.name);
    context.after(() => connection.destroy());
    await connection.query("XA START 'x'; UPDATE goods SET name = 'new' WHERE id = 'a'; XA END 'x'; XA PREPARE 'x'");
    await assertFollowed(site, "INSERT INTO goods VALUES ('b', 'later')", { b: "later" });
    await assertFollowed(
      site,
      () => connection.query("XA COMMIT 'x'"),
      { a: "new" },
      { flush: /XA transaction changed/ },
    );
  });

  test("rows that a foreign key changes are not missed", async (context) => {
    const tables = `${SHOP};
      CREATE TABLE shops (id INT PRIMARY KEY, name TEXT); INSERT INTO shops VALUES (1, 'one');
      ALTER TABLE categories ADD shop INT DEFAULT 1, ADD FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE;
      ALTER TABLE goods ADD FOREIGN KEY (category_id) REFERENCES categories (id) ON DELETE SET NULL;
      ALTER TABLE prices ADD FOREIGN KEY (goods_id) REFERENCES goods (id) ON DELETE CASCADE;
      INSERT INTO prices VALUES (1, 5, 'b')`;
    const site = await watchingSite(context, servers, tables, { goods: JOINED });
    await assertFollowed(site, "UPDATE shops SET name = 'two'; DELETE FROM goods WHERE id = 'b'", { b: null });
    const flush = engine === "mariadb" ? /a change of \w+\.shops may have reached/ : undefined;
    await assertFollowed(site, "DELETE FROM shops", { a: "old" }, { flush });
  });

  test("a compressed transaction is not skipped", async (context) => {
    const site = await watchingSite(context, servers, GOODS);
    const name = "long".repeat(200);
    const update = `UPDATE goods SET name = '${name}'`;
    if (engine === "mysql")
      return assertFollowed(site, `SET binlog_transaction_compression = ON; ${update}`, { a: name });
    const change = `SET GLOBAL log_bin_compress = ON; ${update}; SET GLOBAL log_bin_compress = OFF`;
    await assertFollowed(site, change, { a: name }, { flush: /logged in a form that cannot be read/ });
  });
}
