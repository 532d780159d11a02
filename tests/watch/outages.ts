// The follower when origins, logs and servers come and go, on any engine.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Network } from "../../tools/stack/network.ts";
import {
  eventually,
  eventuallyEqual,
  followerOf,
  freePort,
  fresh,
  HOST,
  type Servers,
  startMysql,
  untilFollowed,
} from "../../tools/stack/index.ts";
import { cacheStatus } from "../edge/rig.ts";
import { assertFollowed, BOUND_MS, flushesOf, GOODS, nameOf, watched, watchingSite } from "./rig.ts";

const GTIDS = ["--gtid-mode=ON", "--enforce-gtid-consistency=ON"];

export function testOutages(servers: Servers, engine: "mysql" | "mariadb"): void {
  const { mysql } = servers;

  test("one origin follows, another takes over, and a restart resumes unless the log is purged", async (context) => {
    const site = await watchingSite(context, servers, GOODS, undefined, { origins: 2 });
    assert.equal(site.origins.filter((origin) => origin.log().includes("following the binary log")).length, 1);
    const first = followerOf(site);
    await assertFollowed(site, () => first.kill().then(() => site.sql("UPDATE goods SET name = 'two'")), { a: "two" });

    const whileStopped = (sql: () => Promise<unknown>) => () =>
      site
        .stop()
        .then(sql)
        .then(() => first.start());
    await assertFollowed(
      site,
      whileStopped(() => site.sql("FLUSH BINARY LOGS; UPDATE goods SET name = 'three'")),
      { a: "three" },
    );
    const purge = async () => {
      await site.sql("UPDATE goods SET name = 'four'; FLUSH BINARY LOGS");
      await eventually(async () => {
        const logs = await mysql.sql<{ Log_name: string }>("SHOW BINARY LOGS");
        await mysql.sql("PURGE BINARY LOGS TO ?", [logs.at(-1)!.Log_name]);
        return logs.length === 1;
      });
    };
    await assertFollowed(site, whileStopped(purge), { a: "four" }, { flush: /its log cannot be (resumed|read on)/ });
  });

  test("while nobody can follow, items are marked stale and then read afresh, and doctor names the grant", async (context) => {
    const [name, user] = [fresh(), fresh()];
    const grant = "REPLICATION SLAVE, REPLICATION CLIENT ON *.*";
    const tables = `${GOODS}; CREATE USER ${user}@'${HOST}'; GRANT SELECT ON goods TO ${user}@'${HOST}'; GRANT ${grant} TO ${user}@'${HOST}'`;
    const goods = { ...watched("goods", { url: `mysql://${user}@${HOST}:${mysql.port}/${name}` }), max_stale: "4s" };
    const site = await watchingSite(context, servers, tables, { goods }, { name });
    const doctor = async () => (await site.origins[0].cli("doctor")).stdout;
    assert.match(await doctor(), /^ok +binary logs/m);
    assert.equal(await nameOf(site, "a"), "old");

    await mysql.sql(`REVOKE ${grant} FROM ${user}@'${HOST}'`);
    // Doctor's stream is among them, unless the server has noticed by now that it was closed.
    const streams = "SELECT id FROM information_schema.processlist WHERE user = ? AND command LIKE 'Binlog%'";
    await Promise.allSettled((await mysql.sql(streams, [user])).map(({ id }) => mysql.sql("KILL ?", [id])));
    await site.sql("UPDATE goods SET name = 'new'");
    await eventually(async () => assert.match(cacheStatus(await site.client.item("a", "goods")), /ttl=-\d/), BOUND_MS);
    const { lag_ms: lagMs, trouble } = (await site.client.status()).sources.goods.watch!;
    assert.ok(lagMs! >= 3000);
    assert.match(trouble!, /denied/);
    assert.ok((await site.client.metric("seawall_source_lag_seconds", { namespace: "goods" })) >= 3);
    assert.match(await doctor(), /PROBLEM +binary logs: .*denied.*\n.*GRANT REPLICATION SLAVE, REPLICATION CLIENT/);
    await eventuallyEqual(() => nameOf(site, "a"), "new");
    assert.doesNotMatch(cacheStatus(await site.client.item("a", "goods")), /ttl=-\d/);

    await mysql.sql(`GRANT ${grant} TO ${user}@'${HOST}'`);
    await untilFollowed(site);
    assert.equal(await nameOf(site, "a"), "new");
    assert.equal((await site.client.status()).sources.goods.watch!.trouble, null);
    assert.equal(flushesOf(site).length, 1);
  });

  test("a failover is followed by its GTIDs, and one that loses commits flushes", async (context) => {
    const [name, port] = [fresh(), await freePort()];
    const settings = engine === "mysql" ? GTIDS : ["--log-slave-updates"];
    const start = (id: number) => startMysql(undefined, [`--server-id=${id}`, ...settings], engine);
    const [primary, replica] = await Promise.all([start(2), start(3)]);
    let network = new Network();
    context.after(() => Promise.all([primary.kill(), replica.kill(), network.close()]));
    const leadTo = async (server: typeof primary) => {
      network.close();
      await (network = new Network()).link(HOST, port, server.port);
    };
    await replica.sql(
      engine === "mysql"
        ? "CHANGE REPLICATION SOURCE TO SOURCE_HOST=?, SOURCE_PORT=?, SOURCE_USER='root', SOURCE_AUTO_POSITION=1; START REPLICA"
        : "CHANGE MASTER TO MASTER_HOST=?, MASTER_PORT=?, MASTER_USER='root', MASTER_USE_GTID=slave_pos; START REPLICA",
      [HOST, primary.port],
    );
    await primary.sql(`CREATE DATABASE ${name}; USE ${name}; ${GOODS}`);
    await eventually(async () => (await replica.sql("SELECT 1 FROM goods", [], name)).length === 1);
    await leadTo(primary);
    const goods = watched("goods", { url: `mysql://root@${HOST}:${port}/${name}` });
    const site = await watchingSite(context, servers, "DO 1", { goods });

    const promote = async () => {
      network.close();
      await replica.sql("STOP REPLICA; UPDATE goods SET name = 'promoted'", [], name);
      await leadTo(replica);
    };
    await assertFollowed(site, promote, { a: "promoted" });
    await assertFollowed(site, () => leadTo(primary), { a: "old" }, { flush: /its log cannot be (resumed|read on)/ });
  });
}
