import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  eventuallyEqual,
  HOST,
  serversForFile,
  type Site,
  together,
  untilFollowed,
} from "../../tools/stack/index.ts";
import { numbered, refusalOf, siteForTest } from "../origin/rig.ts";
import { testChanges } from "./changes.ts";
import { testOutages } from "./outages.ts";
import { assertFollowed, BOUND_MS, GOODS, nameOf, watched, watchingSite } from "./rig.ts";

const servers = await serversForFile("single");
const auditOf = async (site: Site) => (await site.client.status()).audit!;

testChanges(servers, "mysql");
testOutages(servers, "mysql");

test("a watch that cannot work stops the start, with its namespace and its cause", async (context) => {
  const site = await siteForTest(context, servers);
  await site.sql("CREATE VIEW seen AS SELECT * FROM shop.goods; CREATE TABLE days (day DATE)");
  const table = "shop.goods";
  for (const [watch, cause] of [
    [{ table }, /needs either id, or both key and ids/],
    [{ table: "shop.gods", id: "id" }, /shop\.gods must be a table.*doesn't exist/],
    [{ table, id: "sku" }, /shop\.goods has no column sku/],
    [{ table: "seen", id: "id" }, /is a view/],
    [{ table: "days", id: "day" }, /must be an integer/],
    [{ table, key: "id", ids: "SELECT id FROM shop.goods" }, /must hold :keys once/],
    [{ table, key: "id", ids: "SELECT * FROM shop.goods WHERE id IN (:keys)" }, /must return one column/],
    [{ table, key: "id", ids: "SELECT sku FROM shop.goods WHERE id IN (:keys)" }, /Unknown column 'sku'/],
  ] as const) {
    const said = await refusalOf(site, { namespaces: { goods: { source: { watch: [watch] } } } });
    assert.match(said, /namespaces\.goods\.source\.watch: /);
    assert.match(said, cause);
  }
});

test("doctor names the settings that make the follower flush", async (context) => {
  const site = await watchingSite(context, servers);
  await site.sql("SET GLOBAL binlog_format = MIXED, binlog_row_image = MINIMAL");
  const { stdout } = await site.origins[0].cli("doctor");
  await site.sql("SET GLOBAL binlog_format = ROW, binlog_row_image = FULL");
  assert.match(stdout, /binlog_format=MIXED.*\n.*set it to ROW/);
  assert.match(stdout, /binlog_row_image=MINIMAL.*\n.*set it to FULL/);
});

test("a watch that a reload adds drops what changed before it, and SQLite can hold the position", async (context) => {
  const goods = watched("goods", { watch: undefined, url: `mysql://root@${HOST}:${servers.mysql.port}/late` });
  const site = await watchingSite(context, servers, GOODS, { goods }, { name: "late", database: "sqlite" });
  const rename = (name: string) => servers.mysql.sql("UPDATE late.goods SET name = ?", [name]);
  const watch = async () => {
    await rename("before");
    site.origins[0].configure({ namespaces: { goods: watched("goods") } });
    process.kill(site.origins[0].pid, "SIGHUP");
  };
  await assertFollowed(site, watch, { a: "before" }, { flush: /has not been followed before/ });
  await assertFollowed(site, () => rename("after"), { a: "after" });
});

test("the auditor finds nothing under heavy updates, and then mends changes that nobody announced", async (context) => {
  const ids = numbered("g", 20);
  const tables = `${GOODS}, ${ids.map((id) => `('${id}', '0')`)}; CREATE TABLE plain LIKE goods`;
  const namespaces = {
    goods: watched("goods", { audit: undefined }),
    plain: watched("plain", { watch: undefined, audit: true }),
    unaudited: watched("plain", { watch: undefined, audit: undefined }),
  };
  const site = await watchingSite(context, servers, tables, namespaces, { origins: 2 });
  const connection = await servers.mysql.connect(site.name);
  context.after(() => connection.destroy());
  const startedMs = performance.now();
  // Rows flip between two values, so that an item often comes back to what it was.
  while (performance.now() - startedMs < 8000 || (await auditOf(site)).checked < 40) {
    await connection.query("UPDATE goods SET name = 1 - name WHERE id LIKE 'g%' AND RAND() < 0.03");
    await together(ids.length, (index) => site.origins[index % 2].client.item(ids[index], "goods"));
  }
  const { checked, stale } = await auditOf(site);
  assert.equal(stale, 0);
  assert.ok(checked <= (32 * (performance.now() - startedMs)) / 1000);

  await untilFollowed(site);
  const read = () => Promise.all(Object.keys(namespaces).map((ns) => nameOf(site, "a", ns)));
  assert.deepEqual(await read(), ["old", null, null]);
  await site.sql(
    "SET sql_log_bin = 0; UPDATE goods SET name = 'new' WHERE id = 'a'; INSERT INTO plain VALUES ('a', 'new')",
  );
  await eventually(async () => (await auditOf(site)).stale === 2);
  await eventuallyEqual(read, ["new", "new", null], BOUND_MS);
  assert.match(site.origins[0].log(), /a cached item was stale.*"namespace":"goods","id":"a"/);
  assert.equal(await site.origins[1].client.metric("seawall_audit_stale_total"), 2);
});
