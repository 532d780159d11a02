import assert from "node:assert/strict";
import { test } from "node:test";
import { call, eventually, eventuallyEqual, HOST, serversForFile, whileFrozen } from "../../tools/stack/index.ts";
import { assertProblem, numbered, siteForTest, visitorToken } from "./rig.ts";
import { tappedSite, WRITING_LIKES } from "./tap.ts";

const servers = await serversForFile("cluster");

test("the status counts waiting operations and repairs, and names each primary", async (context) => {
  const { site, tap } = await tappedSite(context, servers);
  const idle = await site.client.status();
  assert.deepEqual([idle.backlog, idle.oldest_ms, idle.mysql.up], [0, 0, true]);
  const addresses = (await servers.redis.primaries()).map((node) => `${HOST}:${node.port}`);
  assert.deepEqual(idle.redis.map((node) => node.address).toSorted(), addresses.toSorted());
  assert.deepEqual(idle.redis.map((node) => node.lanes).toSorted(), [5, 5, 6]);
  assert.ok(idle.redis.every((node) => node.up && node.replicas === 1));

  tap.hold(new RegExp(`${WRITING_LIKES.source}|DELETE FROM repairs`));
  await site.client.likeAll("post", numbered("fan", 30));
  assert.equal(await site.client.backlog(), 30);
  await site.client.putItem("post", {});
  assert.equal(await site.client.metric("seawall_backlog"), 31);
  await eventually(async () => Number((await site.client.status()).oldest_ms) > 300);
  tap.release();
  await site.client.drain();
  assert.equal((await site.client.likers("post")).length, 30);
});

test("the metrics count what happened, each has its help, and none holds an id", async (context) => {
  const { client } = await siteForTest(context, servers);
  const refusedBefore = await client.metric("seawall_replies_total", { status: "4xx" });
  await client.likeAll("private-id", ["private-user", "other"]);
  await client.count("another-private-id");
  await client.call("GET", "/v1/counts/nowhere/a");
  await client.drain();
  assert.equal(await client.metric("seawall_like_operations_total"), 2);
  assert.equal(await client.metric("seawall_like_batch_size_sum"), 2);
  assert.equal(await client.metric("seawall_reads_total", { kind: "count", tier: "mysql" }), 1);
  assert.equal(await client.metric("seawall_replies_total", { status: "4xx" }), refusedBefore + 1);
  assert.equal(await client.metric("seawall_redis_up"), 3);
  await eventuallyEqual(() => client.metric("seawall_likes_relayed_total"), 2);

  const { text, headers } = await client.admin("GET", "/metrics");
  assert.match(headers.get("content-type") ?? "", /^application\/openmetrics-text/);
  assert.ok(text.endsWith("# EOF\n"));
  for (const [, name] of text.matchAll(/^# TYPE (\w+)/gm)) assert.match(text, new RegExp(`^# HELP ${name} \\w`, "m"));
  assert.doesNotMatch(text, /private/);
});

test("logs are lines of JSON that hold no secret, even at the debug level", async (context) => {
  const site = await siteForTest(context, servers, { config: { log: { level: "debug" } } });
  const { client, secrets } = site;
  const [user, visitor] = [client.token("fan"), await visitorToken(client)];
  for (const token of [user, visitor, ...Object.values(secrets)]) {
    await client.call("PUT", "/v1/likes/posts/a", { token });
    await client.call("POST", "/v1/batch/likes", { token, body: "{" });
    await call("GET", `${client.adminUrl}/admin/status`, { token });
  }
  await site.stop();
  const log = site.origins[0].log();
  const lines = log
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.ok(lines.every((line) => line.level && !Number.isNaN(Date.parse(line.timestamp))));
  assert.ok(["listening", "stopping"].every((message) => lines.some((line) => line.message === message)));
  for (const secret of [user, visitor, ...Object.values(secrets)]) assert.ok(!log.includes(secret));
});

test("the probes need no token, and an origin is ready while Redis or MySQL is up", async (context) => {
  const site = await siteForTest(context, servers, { config: { redis: { timeout: "750ms" } } });
  const { url, adminUrl } = site.client;
  const probes = [url, adminUrl].flatMap((port) => [`${port}/healthz`, `${port}/readyz`]);
  const statuses = () => Promise.all(probes.map(async (probe) => (await call("GET", probe)).status));
  await whileFrozen([servers.mysql], async () => {
    await eventually(async () => !(await site.client.status()).mysql.up);
    assert.equal(await site.client.backlog(), null);
    await eventuallyEqual(statuses, [200, 200, 200, 200]);
    await whileFrozen(servers.redis.nodes, async () => {
      await eventuallyEqual(statuses, [200, 503, 200, 503]);
      assertProblem(await call("GET", `${url}/readyz`), 503, /neither Redis nor MySQL/);
    });
  });
  await eventuallyEqual(statuses, [200, 200, 200, 200]);
});
