// Redis as hosted services offer it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { type Config, eventually, eventuallyEqual, fresh, serversForFile, together } from "../../tools/stack/index.ts";
import { assertConverged, likeAll, untilStatus, users } from "../faults/rig.ts";
import { deployed } from "../install/rig.ts";
import { hotKeys } from "../origin/hot.ts";
import { forgetKeys, keysOf, numbered, siteForTest, tierOf, untilFilterReady } from "../origin/rig.ts";
import { csv, importText, seawall } from "../origin/transfer.ts";

const servers = await serversForFile("cluster");
const { nodes } = servers.redis;
const onNodes = <T>(name: string, ...args: string[]) =>
  Promise.all(nodes.map((node) => node.command<T>(name, ...args)));

/** The options of a site whose user has exactly the rights in `deploy/redis.acl`, and then `more`. */
async function restricted(more: string[], config: Config = {}) {
  const name = fresh();
  const [, ...rules] = readFileSync(deployed("redis.acl"), "utf8").replaceAll("seawall", name).trim().split(" ");
  await onNodes("ACL", "SETUSER", ...rules, ...more);
  const urls = nodes.map(({ url }) => url.replace("//", `//${name}:PASSWORD@`));
  return { name, config: { ...config, redis: { urls } } };
}

test("the least ACL is enough for all that an origin and its commands do", async (context) => {
  const likes = { idle_time: "1s", tombstone_ttl: "1s" };
  const namespaces = { posts: { memory_ttl: "2s" }, goods: { memory_ttl: "0s" } };
  const site = await siteForTest(context, servers, { ...(await restricted([], { likes, namespaces })), origins: 2 });
  const [{ client }, { client: other }] = site.origins;
  const fans = users(400);
  await likeAll(client, "post", fans);
  await likeAll(client, "post", fans.splice(0, 100), false);
  await importText(
    site,
    csv("ns,id,user", 5000, (index) => `posts,large,old${index}`),
  );
  (await client.like("large", "new")).ok();
  await untilFilterReady(site);
  (await client.admin("PUT", "/admin/hot/posts/post?rate=100000")).ok();
  await eventuallyEqual(async () => (await hotKeys(other)).length, 1);
  for (const version of [1, 2]) {
    await client.putItem("post", { version });
    await eventuallyEqual(async () => (await other.item("post")).json(), { version });
  }
  await eventuallyEqual(async () => tierOf(await other.item("kettle", "goods")), "redis");
  await together(20, (index) => other.item(numbered("absent", 20)[index]));
  (await client.admin("POST", "/admin/flush/goods")).ok();
  (await client.admin("DELETE", "/admin/hot/posts/post")).ok();
  await assertConverged(site, "post", fans);
  (await client.admin("GET", "/dashboard/api/overview")).ok();
  await eventuallyEqual(() => site.sql("SELECT 1 FROM tombstones"), []);
  await eventuallyEqual(() => keysOf(site, "h:posts:large"), []);
  await forgetKeys(site);
  await assertConverged(site, "post", fans);
  await site.stop();
  await seawall(site, "migrate", "--redis", "off");

  const denied = (await onNodes<string[][]>("ACL", "LOG")).flat().filter((entry) => entry.includes(site.name));
  assert.deepEqual(
    denied.map((entry) => entry[entry.indexOf("object") + 1]),
    [],
  );
});

test("a user who may not WAIT is named in the log and by the doctor, and no repairs pile up", async (context) => {
  const site = await siteForTest(context, servers, await restricted(["-wait"]));
  const [origin] = site.origins;
  const fans = users(60);
  for (const fan of fans) (await site.client.like("post", fan)).ok();
  await site.client.putItem("post", {});
  assert.deepEqual(await site.client.likers("post"), fans.toSorted(), "acknowledged before the database had them");
  await untilStatus(site, ({ repairs }) => repairs === 0);
  assert.match(origin.log(), /Redis refuses WAIT/);
  const { status, stdout } = await origin.cli("doctor");
  assert.equal(status, 1);
  assert.match(stdout, /PROBLEM {2}replicas: .* refuses WAIT.*\n.*\+wait/);

  await onNodes("ACL", "SETUSER", site.name, "+wait");
  const waits = async () =>
    (await servers.redis.onPrimaries<string>("INFO", "commandstats"))
      .join()
      .match(/cmdstat_wait:calls=\d+/g)
      ?.join();
  const before = await waits();
  await eventually(async () => (await site.client.like("post", fans[0])).ok() && (await waits()) !== before);
  await assertConverged(site, "post", fans);
});

test('with no AOF and no CONFIG, ack = "database" passes the doctor and loses nothing with Redis', async (context) => {
  await onNodes("CONFIG", "SET", "appendonly", "no");
  const doctors = ["+cluster|info", "+cluster|nodes"];
  const site = await siteForTest(context, servers, await restricted(doctors, { likes: { ack: "database" } }));
  assert.match(await seawall(site, "doctor"), /^ok +AOF$[^]*Found 0 problems/m);

  const fans = users(200);
  await likeAll(site.client, "post", fans);
  await servers.redis.onPrimaries("FLUSHALL");
  await assertConverged(site, "post", fans);

  const fast = await site.addOrigin({ config: { likes: { ack: "replica" } } });
  assert.match((await fast.cli("doctor")).stdout, /PROBLEM {2}AOF: .*\n.*set likes\.ack = "database"/);

  // A question that is forbidden does not hide the answer to another.
  const [primary, other] = await servers.redis.primaries();
  const [[slot]] = (await primary.command<any[][]>("CLUSTER", "SLOTS")).filter((range) => range[2][1] === primary.port);
  await primary.command("CLUSTER", "SETSLOT", slot, "MIGRATING", await other.command<string>("CLUSTER", "MYID"));
  assert.match((await site.origins[0].cli("doctor")).stdout, /PROBLEM {2}slot coverage: .* half moved/);
});
