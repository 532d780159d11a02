// Reactions as a config changes and as files carry them. `tests/shapes` has what every shape must do with them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { type Config, eventuallyEqual, serversForFile, whileFrozen } from "../../tools/stack/index.ts";
import { assertProblem, forgetKeys, refusalOf, siteForTest, VOTES } from "./rig.ts";
import { importText, seawall } from "./transfer.ts";

const servers = await serversForFile("single");
const config = { namespaces: { votes: VOTES } };

test("stored reactions keep their names as the list is declared, reordered, cut and weighed", async (context) => {
  const site = await siteForTest(context, servers);
  const { client, origins } = site;
  const declare = async (posts: Config, expected: object): Promise<void> => {
    origins[0].configure({ namespaces: { posts } });
    process.kill(origins[0].pid, "SIGHUP");
    await eventuallyEqual(() => client.tally("a"), expected);
  };
  await client.likeAll("a", ["ann", "bob"]);
  await importText(site, "ns,id,count\nposts,a,10\n");

  await declare({ reactions: ["love", "wow"] }, { count: 12, reactions: { love: 12, wow: 0 }, score: 12 });
  (await client.react("a", "bob", { reaction: "wow" })).ok();
  await declare({ reactions: ["sad", "love"] }, { count: 12, reactions: { sad: 0, love: 11 }, score: 11 });
  assert.partialDeepStrictEqual((await client.like("a", "cy")).json(), { reaction: "sad" });
  const weighed = { count: 13, reactions: { wow: 1, love: 11, sad: 1 }, score: 111 };
  await declare({ reactions: ["wow", "love", "sad"], weights: { wow: 100, sad: 0 } }, weighed);
  await eventuallyEqual(async () => (await client.call("GET", "/v1/top/posts?by=score")).json(), {
    top: [{ id: "a", count: 13, score: 111 }],
  });
});

test("a list that cannot be meant is refused with its key", async (context) => {
  const site = await siteForTest(context, servers);
  for (const [posts, key] of [
    [{ reactions: ["Up"] }, "reactions"],
    [{ reactions: ["up", "up"] }, "reactions"],
    [{ reactions: ["up"], weights: { down: -1 } }, "weights"],
    [{ reactions: ["up"], max_amount: 101 }, "max_amount"],
    [{ max_amount: 5 }, "max_amount"],
  ] as [Config, string][]) {
    assert.match(await refusalOf(site, { namespaces: { posts } }), new RegExp(`namespaces.posts.*${key}`));
  }
});

test("reactions go on without Redis, outlast its loss, and are mended by the reconciler", async (context) => {
  const site = await siteForTest(context, servers, { config: { ...config, redis: { timeout: "500ms" } } });
  const { client } = site;
  const expected = { count: 2, reactions: { up: 0, down: 1, clap: 4 }, score: 2 };
  await client.likeAll("a", ["ann", "bob"], true, "votes");
  (await client.react("a", "ann", { reaction: "down" }, "votes")).ok();
  await client.drain();
  await whileFrozen(servers.redis.nodes, async () => {
    (await client.react("a", "bob", { reaction: "clap", amount: 4 }, "votes")).ok();
  });
  await client.drain();
  await eventuallyEqual(() => client.tally("a", "votes"), expected);
  assert.match(await seawall(site, "reconcile", "--all"), /repaired 0\./);

  await site.sql("UPDATE lane_counts SET reactions = NULL, buckets = NULL");
  await forgetKeys(site);
  assert.match(await seawall(site, "reconcile", "--all"), /repaired [1-9]/);
  await eventuallyEqual(() => client.tally("a", "votes"), expected);
  await eventuallyEqual(async () => (await client.call("GET", "/v1/top/votes?by=score&window=1h")).json(), {
    top: [{ id: "a", count: 2, score: 2 }],
  });
});

test("an export carries reactions by name to a site that lists them in another order", async (context) => {
  const source = await siteForTest(context, servers, { config });
  await importText(source, "ns;id;user;at;Reaction;Amount\nvotes;a;ann;2024-03-04;CLAP;3\nposts;a;ann;2024-03-04;;\n");
  const rows = [
    "ns,id,user,at,visitor,reaction,amount",
    "posts,a,ann,2024-03-04T00:00:00Z,false,,",
    "votes,a,ann,2024-03-04T00:00:00Z,false,clap,3",
    "",
  ].join("\n");
  assert.equal(await seawall(source, "export"), rows);
  const votes = { ...VOTES, reactions: ["clap", "down", "up"] };
  const target = await siteForTest(context, servers, { config: { namespaces: { votes } } });
  await importText(target, await seawall(source, "export", "--format", "jsonl"));
  assert.equal(await seawall(target, "export"), rows);
});

test("a Worker that would drop reactions is told to upgrade, and keeps its plain likes", async (context) => {
  const { client } = await siteForTest(context, servers, { config });
  const clicks = ["votes", "posts"].map((ns) => ({ subject: { ns, id: "a" }, user: "ann", liked: true }));
  const reply = await client.service("/edge/v1/likes", { deadline_ms: Date.now() + 10_000, clicks });
  const [refused, taken] = reply.json<{ results: object[] }>().results;
  assert.match(JSON.stringify(refused), /409.*upgrade the Worker/);
  assert.deepEqual(taken, { Ok: { liked: true, changed: true, count: 1 } });
});

test("a dump is imported under its own column names, and a dry run shows a mistaken one", async (context) => {
  const site = await siteForTest(context, servers);
  const dump = "id,url,user_id,deleted_at\n1,https://a.example/x/,ann,\n2,/x?utm_source=y,bob,\n3,/x,cy,2024-03-04\n";
  const flags = ["--ns", "posts", "--column", "user=user_id"];
  assert.match(
    await importText(site, dump, ...flags, "--dry-run"),
    /Subjects: 3\. Users: 3\. Most liked: posts "1" \(1\)/,
  );
  await importText(site, dump, ...flags, "--column", "id=url", "--addresses", "--skip-if", "deleted_at");
  assert.deepEqual(await site.client.likers("/x"), ["ann", "bob"]);
});

test("whatever a call sends in vain is named in Seawall-Ignored", async (context) => {
  const { client } = await siteForTest(context, servers);
  const op = { ns: "posts", id: "a", user: "ann", liked: true };
  const ignored = [
    await client.service("/v1/batch/likes", {
      ops: [
        { ...op, at: 1 },
        { ...op, at: 2 },
      ],
      atomic: true,
    }),
    await client.service("/v1/batch/read", { ns: "posts", ids: ["a"], viewer: "ann" }),
    await client.call("GET", "/v1/top/posts?since=1&limit=1"),
    await client.call("GET", "/v1/counts/posts/a?%0D%0Aset-cookie=1"),
    await client.admin("GET", "/admin/likers/posts/a?page=2"),
    await client.service("/v1/batch/likes", { ops: [{ ...op, visitor: true }] }),
  ].map((reply) => reply.ok().headers.get("seawall-ignored"));
  assert.deepEqual(ignored, ["at, atomic", "viewer", "since", "%0D%0Aset-cookie", "page", null]);
  await eventuallyEqual(() => client.count("a"), 2);
  assertProblem(await client.call("GET", "/v1/top/posts?by=age"), 400, /one of count, score/);
});
