import assert from "node:assert/strict";
import { test } from "node:test";
import { startSite } from "../../tools/stack/index.ts";

test("an embedded site runs SQL on its file, and gives rows as MySQL does", async () => {
  const site = await startSite({}, { origins: 0 });
  await site.sql("CREATE TABLE t (id BLOB, n INTEGER); INSERT INTO t VALUES (CAST('é;' AS BLOB), 1 << 60);\n");
  assert.deepEqual(await site.sql("SELECT * FROM t WHERE n > ?", [1]), [{ id: "é;", n: 2 ** 60 }]);
  await assert.rejects(site.sql("SELECT 1; SELECT * FROM absent"), /no such table/);
});

test("a site cannot use a server that was not started", async () => {
  await assert.rejects(startSite({}, { database: "mysql" }), /needs MySQL/);
  await assert.rejects(startSite({}, { redis: true }), /needs Redis/);
});
