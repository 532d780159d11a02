import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  eventuallyEqual,
  type OriginClient,
  serversForFile,
  type Site,
  together,
} from "../../tools/stack/index.ts";
import { assertProblem, numbered, siteForTest, visitorToken } from "./rig.ts";
import { tappedSite, WRITING_LIKES } from "./tap.ts";

const servers = await serversForFile("cluster");

interface LikesPage {
  likes: { id: string; at: string }[];
  next: string | null;
}

async function likesOf(client: OriginClient, user: string, limit = 100, cursor: string | null = null) {
  const path = `/v1/me/likes/posts?limit=${limit}&cursor=${cursor ?? ""}`;
  return (await client.call("GET", path, { token: client.token(user) })).json<LikesPage>();
}

function likeEach(client: OriginClient, ids: string[], user: string, liked = true, ns = "posts") {
  return client.batch(ids.map((id) => ({ ns, id, user, liked })));
}

/** For each form of statement that had this text, MySQL's plan and the most rows that it examined on average. */
async function plansOf(site: Site, text: string) {
  const statements = await site.sql<{ sample: string; examined: number }>(
    `SELECT query_sample_text AS sample, sum_rows_examined / count_star AS examined
     FROM performance_schema.events_statements_summary_by_digest WHERE schema_name = ? AND query_sample_text LIKE ?`,
    [site.name, `${text}%`],
  );
  return together(statements.length, async (index) => {
    const [plan] = await site.sql(`EXPLAIN FORMAT=TRADITIONAL ${statements[index].sample}`);
    return { key: plan.key, type: plan.type, extra: `${plan.Extra}`, examined: statements[index].examined };
  });
}

test("own likes come newest first, and a repeated like keeps its time", async (context) => {
  const { client } = await siteForTest(context, servers);
  const startedAt = Date.now();
  for (const id of ["b", "c", "gone", "a", "b"]) {
    (await client.like(id, "fan")).ok();
    await client.drain();
  }
  await likeEach(client, ["gone"], "fan", false);
  await likeEach(client, ["kettle"], "fan", true, "goods");
  await likeEach(client, ["d"], "another");
  await client.drain();
  const { likes, next } = await likesOf(client, "fan");
  assert.deepEqual([likes.map((like) => like.id), next], [["a", "c", "b"], null]);
  assert.ok(likes.every(({ at }) => at.endsWith("Z") && Date.parse(at) >= startedAt && Date.parse(at) <= Date.now()));
});

test("a cursor neither repeats nor skips, through equal times, new likes and unlikes", async (context) => {
  const { client } = await siteForTest(context, servers);
  const ids = numbered("post", 25);
  await likeEach(client, ids, "fan");
  await client.drain();
  const seen: string[] = [];
  for (let cursor: string | null = ""; cursor !== null;) {
    const page: LikesPage = await likesOf(client, "fan", 5, cursor);
    assert.equal(page.likes.length, 5);
    seen.push(...page.likes.map((like) => like.id));
    await likeEach(client, [`new${seen.length}`], "fan");
    await likeEach(client, seen.slice(-2), "fan", false);
    await client.drain();
    cursor = page.next;
  }
  assert.deepEqual(seen, ids.toSorted().toReversed());
});

test("the top list is by count and then id, follows unlikes, and leaves out zeros", async (context) => {
  const { client } = await siteForTest(context, servers);
  const counts = { low: 1, high: 5, second: 3, first: 3, none: 1 };
  for (const [id, count] of Object.entries(counts)) await client.likeAll(id, numbered("fan", count));
  await client.likeAll("none", ["fan0"], false);
  await client.likeAll("kettle", numbered("fan", 9), true, "goods");
  await client.drain();
  const top = async (search = "") => (await client.call("GET", `/v1/top/posts${search}`)).json();
  const ranked = (["high", "first", "second", "low"] as const).map((id) => ({ id, count: counts[id] }));
  assert.deepEqual(await top(), { top: ranked });
  await client.likeAll("high", numbered("fan", 3), false);
  await eventuallyEqual(() => top("?limit=2"), { top: ranked.slice(1, 3) });
});

test("every list reads one page of an index, however deep the cursor is", async (context) => {
  const site = await siteForTest(context, servers);
  const { client } = site;
  await together(4, (batch) => likeEach(client, numbered(`post${batch}-`, 500), "fan"), 1);
  await together(2, (batch) => client.likeAll("viral", numbered(`fan${batch}-`, 1000)), 1);
  await client.drain();
  const seen = new Set<string>();
  for (let cursor: string | null = ""; cursor !== null;) {
    const page: LikesPage = await likesOf(client, "fan", 100, cursor);
    for (const like of page.likes) seen.add(like.id);
    cursor = page.next;
  }
  assert.equal(seen.size, 2000);
  assert.equal(new Set(await client.likers("viral")).size, 2000);
  for (const query of ["", "?window=24h"]) (await client.call("GET", `/v1/top/posts${query}`)).ok();

  for (const [text, key, forms, mostRows] of [
    ["SELECT ns,id,% FROM likes FORCE INDEX (by_user)", "by_user", 2, 101],
    ["SELECT id,total,total FROM subjects", "by_total", 1, 100],
    ["SELECT rank_24h,id,buckets FROM subjects", "rank_24h", 1, 100],
    ["SELECT lane,visitor,user,liked_at,ns,id,% FROM likes", "PRIMARY", 2, 1001],
  ] as const) {
    const plans = await plansOf(site, text);
    assert.equal(plans.length, forms, text);
    for (const plan of plans) {
      context.diagnostic(JSON.stringify(plan));
      assert.equal(plan.key, key);
      assert.match(`${plan.type}`, /^(ref|range)$/);
      assert.doesNotMatch(plan.extra, /filesort|temporary/);
      assert.ok(plan.examined <= mostRows, `${plan.examined} rows for ${text}`);
    }
  }
  assertProblem(await client.admin("GET", "/admin/likers/posts/viral?limit=1001"), 400, /from 1 to 1000/);
});

test("removing a user unlikes everything, in every namespace, queued likes included", async (context) => {
  const { site, tap } = await tappedSite(context, servers);
  const { client } = site;
  const user = "leaving/é +";
  await together(3, (batch) => likeEach(client, numbered(`post${batch}-`, 400), user), 1);
  await likeEach(client, ["kettle"], user, true, "goods");
  await client.likeAll("queued", ["staying"]);
  await client.drain();

  tap.hold(WRITING_LIKES);
  (await client.like("queued", user)).ok();
  await tap.untilHolding();
  const remove = async () => (await client.admin("DELETE", `/admin/users/${encodeURIComponent(user)}`)).json();
  const removal = remove();
  await eventually(async () => (await client.metric("seawall_backlog_oldest_seconds")) > 0.3);
  tap.release();
  assert.deepEqual(await removal, { unliked: 1202 });

  assert.deepEqual(await site.sql("SELECT user, id FROM likes WHERE liked"), [{ user: "staying", id: "queued" }]);
  assert.deepEqual(await likesOf(client, user), { likes: [], next: null });
  assert.equal(await client.liked("queued", user), false);
  await eventuallyEqual(() => Promise.all([client.count("queued"), client.count("kettle", "goods")]), [1, 0]);
  assert.deepEqual(await remove(), { unliked: 0 });
});

test("a visitor is removed apart from the user of the same name, and the name goes with the tombstones", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { tombstone_ttl: "1s" } } });
  const { client } = site;
  (await client.call("PUT", "/v1/likes/posts/post", { token: await visitorToken(client) })).ok();
  await client.drain();
  const [name] = await client.likers("post");
  (await client.like("post", name)).ok();
  assert.deepEqual((await client.admin("DELETE", `/admin/users/${name}?visitor=true`)).json(), { unliked: 1 });
  await eventuallyEqual(() => site.sql("SELECT visitor, liked FROM likes"), [{ visitor: 0, liked: 1 }]);
  assert.deepEqual(await site.sql("SELECT user FROM tombstones"), []);
});
