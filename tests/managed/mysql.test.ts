// MySQL behind a failover, a proxy or a long way.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Network } from "../../tools/stack/network.ts";
import {
  eventually,
  eventuallyEqual,
  freePort,
  fresh,
  HOST,
  serversForFile,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { assertConverged, likeAll, likedPost, siteForTest, untilStatus, users } from "../faults/rig.ts";
import { anotherOrigin } from "../origin/rig.ts";
import { promptRefusal } from "../shapes/rig.ts";

const servers = await serversForFile("cluster");
const { mysql } = servers;

async function behindLink(context: TestContext, database: string): Promise<{ network: Network; url: string }> {
  const [network, port] = [new Network(), await freePort()];
  await network.link(HOST, port, mysql.port);
  context.after(() => network.close());
  return { network, url: `mysql://root@${HOST}:${port}/${database}` };
}

test("a server that has become read-only counts as down, still serves reads, and has nothing set aside", async (context) => {
  const site = await siteForTest(context, servers);
  const strict = await anotherOrigin(site, { likes: { ack: "database" } });
  const [{ id, likers }, newcomers] = [await likedPost(site), users(100)];
  await mysql.sql("SET GLOBAL super_read_only = ON");
  try {
    await untilStatus(site, (status) => !status.mysql.up);
    assert.match(strict.log(), /MySQL is read-only/);
    await promptRefusal(() => strict.client.like(id, "refused"));
    await likeAll(site.client, id, newcomers);
    assert.deepEqual(await site.client.likers(id), likers.toSorted());
    (await site.client.item("kettle", "goods")).ok();
    (await strict.client.call("GET", "/readyz")).ok();
  } finally {
    await mysql.sql("SET GLOBAL read_only = OFF");
  }
  await assertConverged(site, id, [...likers, ...newcomers]);
  assert.doesNotMatch(site.origins[0].log(), /setting aside/);
});

test("a proxy that answers pings and fails queries counts as down", async (context) => {
  const name = fresh();
  const { network, url } = await behindLink(context, name);
  const site = await siteForTest(context, servers, { name, config: { mysql: { url } } });
  network.rewrite = (request) => request.replaceAll("SELECT", "SELEKT");
  await untilStatus(site, (status) => !status.mysql.up);
  network.rewrite = undefined;
  await untilStatus(site, (status) => status.mysql.up);
});

test("a distant server is used with the default timeout, and a very distant one with a longer", async (context) => {
  const site = await siteForTest(context, servers, { redis: false, config: { namespaces: { goods: undefined } } });
  await site.stop();
  const { network, url } = await behindLink(context, site.name);
  network.mishap = () => 300;
  const distant = await anotherOrigin(site, { mysql: { url } });
  await eventually(async () => (await distant.client.like("post", "ann")).ok());

  network.mishap = () => 1100;
  await eventuallyEqual(() => distant.client.metric("seawall_mysql_up"), 0);
  const patient = await anotherOrigin(site, { mysql: { url, timeout: "3s" } });
  assert.equal(await patient.client.metric("seawall_mysql_up"), 1);
});

test("probing a server that hangs breaks off no handshake, which would count towards max_connect_errors", async (context) => {
  const site = await siteForTest(context, servers);
  const aborted = async () =>
    (await mysql.sql<{ Value: string }>("SHOW GLOBAL STATUS LIKE 'Aborted_connects'"))[0].Value;
  const before = await aborted();
  await whileFrozen([mysql], async () => {
    await untilStatus(site, (status) => !status.mysql.up);
    // The hang lasts for several probes.
    await sleep(4000);
  });
  await untilStatus(site, (status) => status.mysql.up);
  assert.equal(await aborted(), before);
});

test("a server that is too old is refused by name", async (context) => {
  const site = await siteForTest(context, servers);
  const { network, url } = await behindLink(context, site.name);
  network.rewrite = (request) => request.replace("@@version,", "'8.0.18' ,");
  const origin = await site.addOrigin({ config: { mysql: { url } } });
  await assert.rejects(origin.start(), /mysql\.url: the server is MySQL 8\.0\.18, and Seawall needs MySQL 8\.0\.19/);
  assert.match((await origin.cli("doctor")).stdout, /MySQL 8\.0\.18.*\n.*upgrade it/);
});
