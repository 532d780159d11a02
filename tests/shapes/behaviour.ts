// What a site can rely on in every shape, and on every engine.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import {
  call,
  type Edge,
  eventually,
  eventuallyEqual,
  fresh,
  type LikeResult,
  type Servers,
  type Site,
  type SiteOptions,
  startEdge,
  startSite,
  together,
} from "../../tools/stack/index.ts";
import { mergeConfigs } from "../../tools/stack/config.ts";
import { operations } from "../../tools/stack/openapi.ts";
import { hotKeys } from "../origin/hot.ts";
import { assertReplacedWithin, itemLoads, metricOf, numbered, VOTES } from "../origin/rig.ts";
import { csv, importText, seawall } from "../origin/transfer.ts";
import { checkAdoption, checkModeration } from "./moderating.ts";
import { checkFriends, checkLists, checkReactions } from "./reacting.ts";
import { Fans } from "./rig.ts";

const COUNT_BOUND_MS = 2_000;
const ITEM_BOUND_MS = 3_000;
const IMPORTED = 50_000;
const TAIL = 10_000;
const CONFIG = { changes: {}, namespaces: { votes: VOTES, trends: VOTES, waves: VOTES } };

export function describeShape(name: string, servers: Servers, shape: SiteOptions): void {
  describe(name, () => {
    let site: Site;
    let edge: Edge;
    before(async () => {
      // A busy machine must give the doctor nothing to find.
      await servers.redis.command("CONFIG", "SET", "slowlog-log-slower-than", -1);
      site = await startSite(servers, { ...shape, config: mergeConfigs(shape.config, CONFIG) });
      edge = await startEdge(site);
    });
    after(async () => {
      await Promise.all([edge.kill(), site.stop()]);
      for (const origin of site.origins) assert.doesNotMatch(origin.log(), /panicked|"level":"ERROR"/);
    });

    test("every route of the OpenAPI document answers as it says", () => tryEveryRoute(site));
    test("the status names the shape, and nothing would raise an alert", () => checkStatus(site));
    test("a crowd that repeats itself at every door is counted exactly", () => checkCrowd(site, edge));
    test("a user's later click wins, whichever origin takes it", () => checkOrder(site));
    test("counts and items are fresh within their bounds, through the Worker too", () => checkFreshness(site, edge));
    test("readers who miss one item cost one load for each origin", () => checkOneLoad(site));
    test("a reaction moves in one step, at every door", () => checkReactions(site, edge));
    test("top lists go by window and by score, at every door", () => checkLists(site, edge));
    test("the friends who liked are as fresh as their own likes", () => checkFriends(site));
    test("a user adopts a visitor's likes through the Worker", () => checkAdoption(site, edge));
    test("merges, removals, rollbacks, bans and erasures run side by side", () => checkModeration(site, edge));
    test("the long tail is counted exactly, in batches", () => checkLongTail(site));
    test("import, export, reconcile and doctor run beside the origin, while likes go on", () => checkCommands(site));
  });
}

async function tryEveryRoute({ client, secrets }: Site): Promise<void> {
  const tokens: Record<string, string> = { user: client.token("ann"), service: secrets.service, admin: secrets.admin };
  const untried = new Set(operations.map(({ name }) => name));
  const send = async (method: string, target: string, body?: unknown): Promise<any> => {
    const operation = operations.find((each) => each.matches(method, target)) ?? assert.fail(target);
    const url = (operation.isOnAdminPort ? client.adminUrl : client.url) + target;
    const reply = (await call(method, url, { token: operation.token && tokens[operation.token], body })).ok();
    operation.assertGives(reply);
    untried.delete(operation.name);
    return reply.headers.get("content-type")?.includes("json") ? reply.json() : reply.text;
  };

  assert.deepEqual(await send("PUT", "/v1/likes/posts/a"), { liked: true, changed: true, count: 1 });
  assert.deepEqual(await send("PUT", "/v1/likes/posts/a"), { liked: true, changed: false, count: 1 });
  assert.deepEqual(await send("PUT", "/v1/likes/posts/A"), { liked: true, changed: true, count: 1 });
  assert.deepEqual(await send("DELETE", "/v1/likes/posts/A"), { liked: false, changed: true, count: 0 });
  assert.deepEqual(await send("PUT", "/v1/likes/posts?id=A"), { liked: true, changed: true, count: 1 });
  assert.deepEqual(await send("DELETE", "/v1/likes/posts?id=A"), { liked: false, changed: true, count: 0 });
  const ops = ["a", "文章"].map((id) => ({ ns: "posts", id, user: "bob", liked: true }));
  const { results } = await send("POST", "/v1/batch/likes", { ops });
  assert.deepEqual(
    results.map(({ changed }: LikeResult) => changed),
    [true, true],
  );
  await send("PUT", "/admin/items/posts/a", { title: "Tides" });
  await client.drain();

  await eventuallyEqual(() => send("GET", "/v1/counts/posts/a"), { count: 2 });
  assert.deepEqual(await send("GET", "/v1/counts/posts?id=a&id=c"), { counts: { a: 2, c: 0 } });
  assert.deepEqual(await send("GET", "/v1/me/liked/posts?id=a&id=A"), { liked: { a: true, A: false } });
  assert.deepEqual(
    (await send("GET", "/v1/me/likes/posts")).likes.map(({ id }: { id: string }) => id),
    ["a"],
  );
  assert.deepEqual((await send("GET", "/v1/top/posts")).top, [
    { id: "a", count: 2 },
    { id: "文章", count: 1 },
  ]);
  assert.deepEqual(await send("GET", "/v1/items/posts/a"), { title: "Tides" });
  assert.deepEqual(await send("POST", "/v1/batch/read", { ns: "posts", ids: ["a", "c"], user: "bob", items: true }), {
    counts: { a: 2, c: 0 },
    liked: { a: true, c: false },
    items: { a: { title: "Tides" }, c: null },
  });
  const { token } = await send("POST", "/v1/visitors");
  (await client.call("PUT", "/v1/likes/posts/b", { token })).ok();

  const first = await send("GET", "/admin/likers/posts/a?limit=1");
  const second = await send("GET", `/admin/likers/posts/a?cursor=${encodeURIComponent(first.next)}`);
  assert.deepEqual([...first.likers, ...second.likers].map(({ user }) => user).toSorted(), ["ann", "bob"]);
  assert.deepEqual(await send("DELETE", "/admin/users/bob"), { unliked: 2 });
  await eventuallyEqual(() => client.count("a"), 1);

  assert.deepEqual(await send("POST", "/v1/batch/likers", { ns: "posts", ids: ["a"], users: ["ann", "bob"] }), {
    likers: { a: ["ann"] },
  });
  assert.deepEqual(await send("POST", "/v1/me/adopt", { visitor_token: token }), { moved: 1, more: false });
  assert.equal((await send("GET", "/admin/users/ann")).likes.length, 2);
  const times = { from: "2020-01-01T00:00:00Z", to: "2999-01-01T00:00:00Z" };
  assert.deepEqual(await send("POST", "/admin/rollback", { ns: "posts", ...times, dry_run: true }), { likes: 2 });
  assert.deepEqual(await send("POST", "/admin/subjects/posts/a/merge?dry_run=true", { into: "b" }), { likes: 1 });
  assert.deepEqual(await send("DELETE", "/admin/subjects/posts/a?dry_run=true"), { likes: 1 });
  assert.ok((await send("GET", "/v1/changes")).changes.some(({ user }: { user: string }) => user === "ann"));
  const { job } = await send("PUT", "/admin/bans/bob");
  await send("DELETE", "/admin/bans/bob");
  assert.equal((await send("GET", `/admin/jobs/${job}`)).done, 0);

  await send("PUT", "/admin/hot/posts/a?rate=5000");
  assert.partialDeepStrictEqual((await send("GET", "/admin/hot?sample=1")).keys, [{ id: "a", pinned: true }]);
  await send("DELETE", "/admin/hot/posts/a");
  assert.deepEqual(await hotKeys(client), []);
  await send("POST", "/admin/invalidate/posts/a");
  await send("POST", "/admin/invalidate/posts", { ids: ["a", "b"] });
  await send("POST", "/admin/flush/posts");
  await send("DELETE", "/admin/items/posts/a");
  assert.equal((await client.item("a")).status, 404);
  assert.equal((await eventually(() => send("POST", "/admin/reconcile"))).repaired, 0);
  for (const path of ["/v1/button.js", "/admin/status", "/metrics", "/healthz", "/readyz"]) await send("GET", path);
  assert.deepEqual([...untried], []);
}

async function checkStatus({ client, database, usesRedis }: Site): Promise<void> {
  await client.drain();
  const status = await client.status();
  const healthy = { backlog: 0, outbox: 0, repairs: 0, lanes_down: 0, mysql: { up: true } };
  assert.partialDeepStrictEqual(status, { ledger: database, live_tier: usesRedis ? "redis" : "none", ...healthy });
  assert.equal(status.redis.length, usesRedis ? 1 : 0);
  assert.equal(await client.metric("seawall_mysql_up"), 1);
  const alarms = ["redis_lanes_down", "backlog_oldest_seconds", "outbox_operations", "reconcile_repaired"];
  for (const name of alarms) assert.equal(await client.metric(`seawall_${name}`), 0, name);
  assert.equal(await client.metric("seawall_reads_total", { tier: "stale" }), 0);

  // No number of primaries is too few where there is no Redis.
  (await client.admin("PUT", "/admin/hot/posts/sale?rate=1400000")).ok();
  assert.equal(await client.metric("seawall_hot_keys_short_of_replicas"), usesRedis ? 1 : 0);
  (await client.admin("DELETE", "/admin/hot/posts/sale")).ok();
}

async function checkCrowd(site: Site, edge: Edge): Promise<void> {
  const [post, users] = [fresh(), numbered("fan", 100)];
  const doors = [edge, ...site.origins].map(({ client }) => client);
  const results = await together(3 * users.length, async (index) =>
    (await doors[index % doors.length].like(post, users[Math.floor(index / 3)])).json<LikeResult>(),
  );
  assert.ok(results.every(({ liked, changed, count }) => liked && changed !== null && count !== null));
  assert.equal((await edge.client.like(post, users[0], false)).json<LikeResult>().changed, true);
  for (const door of doors) {
    assert.deepEqual([await door.liked(post, users[0]), await door.liked(post, users[1])], [false, true]);
    await eventuallyEqual(() => door.count(post), users.length - 1);
  }
  await site.client.drain();
  assert.deepEqual(await site.client.likers(post), users.slice(1).toSorted());
}

async function checkOrder({ origins }: Site): Promise<void> {
  const post = fresh();
  const originOf = (turn: number) => origins[turn % origins.length].client;
  await together(8, async (index) => {
    for (let turn = 0; turn < 15; turn++) {
      const [user, liked] = [`clicker${index}`, turn % 2 === 0];
      const reply = await originOf(turn + index).like(post, user, liked);
      assert.partialDeepStrictEqual(reply.json(), { liked, changed: true });
      assert.equal(await originOf(turn + index + 1).liked(post, user), liked);
    }
  });
  for (const { client } of origins) await eventuallyEqual(() => client.count(post), 8);
}

async function checkFreshness(site: Site, edge: Edge): Promise<void> {
  const post = fresh();
  const doors = [edge, ...site.origins].map(({ client }) => client);
  await site.client.putItem(post, { v: 1 });
  for (const door of doors) assert.deepEqual([await door.count(post), (await door.item(post)).json()], [0, { v: 1 }]);

  (await site.client.like(post, "ann")).ok();
  if (!site.usesRedis) assert.equal(await site.client.count(post), 1, "an origin's count lacks its own like");
  await site.client.putItem(post, { v: 2 });
  await Promise.all(
    doors.flatMap((door) => [
      assertReplacedWithin(COUNT_BOUND_MS, () => door.call("GET", `/v1/counts/posts/${post}`), '{"count":1}'),
      assertReplacedWithin(ITEM_BOUND_MS, () => door.item(post), '{"v":2}'),
    ]),
  );
}

async function checkOneLoad(site: Site): Promise<void> {
  const { origins } = site;
  // A busy machine may outlast the item's time in memory, and then owes it a second load.
  await eventually(async () => {
    const post = fresh();
    await site.client.putItem(post, { v: 1 });
    await site.client.drain();
    const loadsBefore = await itemLoads(site);
    await together(64, async (index) => (await origins[index % origins.length].client.item(post)).ok());
    const loads = (await itemLoads(site)) - loadsBefore;
    assert.ok(loads >= 1 && loads <= origins.length, `${loads} loads`);
  });
}

async function checkLongTail(site: Site): Promise<void> {
  const { client } = site;
  const ids = numbered(fresh(), TAIL);
  const queries = () => metricOf(site, "seawall_mysql_queries_total");
  const queriesBefore = await queries();
  for (let from = 0; from < TAIL; from += 500) {
    const ops = ids.slice(from, from + 500).map((id) => ({ ns: "goods", id, user: `fan of ${id}`, liked: true }));
    for (const result of await client.batch(ops)) assert.deepEqual(result, { liked: true, changed: true, count: 1 });
  }
  await client.drain();
  const reader = site.origins.at(-1)?.client ?? client;
  for (let from = 0; from < TAIL; from += 100) {
    const page = ids.slice(from, from + 100);
    const { counts } = (await reader.service("/v1/batch/read", { ns: "goods", ids: page })).json<{ counts: object }>();
    assert.deepEqual(counts, Object.fromEntries(page.map((id) => [id, 1])));
  }
  const spent = (await queries()) - queriesBefore;
  assert.ok(spent < TAIL / 2, `${spent} queries for ${TAIL} subjects`);
}

async function checkCommands(site: Site): Promise<void> {
  const { client } = site;
  const [post, fans] = [fresh(), new Fans(client)];
  try {
    (await client.like(post, "old0", false)).ok();
    await fans.untilMore(1);
    const likesBefore = fans.acknowledged.length;
    await importText(
      site,
      csv("ns,id,user", IMPORTED, (index) => `posts,${post},old${index}`),
    );
    assert.ok(fans.acknowledged.length > likesBefore + 50, "likes stood still during the import");
    await eventuallyEqual(() => client.count(post), IMPORTED - 1);

    const due = [...fans.acknowledged];
    const exported = new Set((await seawall(site, "export")).split("\n").map((row) => row.split(",", 3).join()));
    assert.equal(
      exported.values().reduce((sum, row) => sum + Number(row.includes(post)), 0),
      IMPORTED - 1,
    );
    assert.ok(due.every((user) => exported.has(`posts,${fans.post},${user}`)));
    assert.match(await seawall(site, "doctor"), /Found 0 problems/);
  } finally {
    await fans.stop();
  }
  assert.deepEqual(fans.inDoubt, []);
  assert.match(await seawall(site, "reconcile", "--all"), /^Checked [1-9]\d* subjects and repaired 0\./);
  await fans.assertKept(client);
}
