import assert from "node:assert/strict";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import {
  type Change,
  eventually,
  eventuallyEqual,
  fresh,
  Process,
  ROOT,
  scratchPlace,
  serversForFile,
  type SiteOptions,
  startSite,
  together,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { assertProblem, numbered, siteForTest, visitorToken, VOTES } from "../origin/rig.ts";
import { FeedReader, importCsv } from "./rig.ts";

const servers = await serversForFile("single");
const ON = { changes: { region: "here" } };
const EMBEDDED: SiteOptions = { database: "sqlite", redis: false, config: ON };
const ALL_KINDS = { kinds: "like,base,alias,ban,erase" };

const SHAPES: Record<string, SiteOptions> = { "MySQL and Redis": {}, embedded: EMBEDDED };

test("every transition appears, however it came", { concurrency: true }, async (context) => {
  const each = Object.entries(SHAPES).map(([shape, options]) =>
    context.test(shape, async (inner) => {
      const site = await siteForTest(inner, servers, { ...options, config: ON });
      const { client } = site;
      const [feed, likesOnly] = [new FeedReader(client, ALL_KINDS), new FeedReader(client)];
      await client.likeAll("a", ["ann", "bob", "bot"]);
      assert.deepEqual(
        await feed.lines(),
        ["ann", "bob", "bot"].map((user) => `click like a ${user} off>on`),
      );

      await client.likeAll("a", ["ann"]);
      await client.likeAll("a", ["bob", "stranger"], false);
      await importCsv(site, "ns,id,user\nposts,old,cy\nposts,a,bob\nposts,gone,dee\n");
      await importCsv(site, "ns,id,count\nposts,a,40\n");
      assert.deepEqual(await feed.lines(), [
        "click like a bob on>off",
        "import base a 40",
        "import like gone dee off>on",
        "import like old cy off>on",
      ]);

      await client.startJob("POST", "/admin/subjects/posts/old/merge", { into: "a" });
      await client.startJob("PUT", "/admin/bans/bot");
      await client.startJob("DELETE", "/admin/users/dee?erase=true");
      assert.deepEqual(await feed.lines(), [
        "merge like a cy off>on",
        "merge like old cy on>off",
        "moderation alias old a",
        "moderation ban bot true",
        "moderation erase dee",
        "moderation like a bot on>off",
        "moderation like gone dee on>off",
      ]);

      const visitor_token = await visitorToken(client);
      (await client.call("PUT", "/v1/likes/posts/b", { token: visitor_token })).ok();
      (await client.call("POST", "/v1/me/adopt", { token: client.token("eve"), body: { visitor_token } })).ok();
      const adopted = (await feed.read()).map(({ via, visitor, liked }) => `${via} ${visitor} ${liked}`);
      assert.deepEqual(adopted.toSorted(), ["adoption false true", "adoption true false", "click true true"]);
      assert.deepEqual(new Set((await likesOnly.read()).map(({ kind }) => kind)), new Set(["like"]));
    }),
  );
  await Promise.all(each);
});

test("likes that pass Redis by, and those that the reconciler stores, appear too", async (context) => {
  const site = await siteForTest(context, servers, { config: { ...ON, redis: { timeout: "300ms" } } });
  const { client } = site;
  const feed = new FeedReader(client);
  await whileFrozen(servers.redis.nodes, () => eventually(async () => (await client.like("a", "ann")).ok()));
  assert.deepEqual(await feed.lines(), ["click like a ann off>on"]);

  await client.likeAll("b", ["bob"]);
  await feed.lines();
  await site.sql("DELETE FROM likes WHERE user = 'bob'");
  await site.origins[0].cli("reconcile", "--all");
  assert.deepEqual(await feed.lines(), ["repair like b bob off>on"]);
});

test("a change has the fields of an event, and what the user had said before", async (context) => {
  const { client } = await siteForTest(context, servers, {
    ...EMBEDDED,
    config: { ...ON, namespaces: { votes: VOTES } },
  });
  (await client.react('a"/é', "ann", { reaction: "up" }, "votes")).ok();
  (await client.react('a"/é', "ann", { reaction: "clap", amount: 3 }, "votes")).ok();
  const [first, { version, at, committed_at, ...second }] = await new FeedReader(client).read();
  assert.deepEqual(second, {
    v: 1,
    kind: "like",
    via: "click",
    region: "here",
    ns: "votes",
    id: 'a"/é',
    user: "ann",
    visitor: false,
    liked: true,
    reaction: "clap",
    amount: 3,
    was_liked: true,
    was_reaction: "up",
    was_amount: 1,
  });
  assert.ok(version > first.version && Date.parse(at!) <= Date.parse(committed_at));
});

test("a cursor never skips a transaction that commits late", async (context) => {
  const site = await siteForTest(context, servers, {
    redis: false,
    origins: 3,
    config: { ...ON, likes: { lanes: 2 } },
  });
  const { client } = site;
  const feed = new FeedReader(client);
  const users = numbered("user", 8);
  await client.likeAll("first", users);
  const lanes = await site.sql<{ user: string; lane: number }>("SELECT user, lane FROM likes");
  const [[late, neighbour], [other]] = [0, 1].map((lane) =>
    lanes.filter((row) => row.lane === lane).map((row) => row.user),
  );
  await feed.read();

  // The first transaction in lane 0 has its number and its row, and then waits to commit.
  const gate = await servers.mysql.connect(site.name);
  context.after(() => gate.destroy());
  await gate.query(`CREATE TRIGGER held AFTER INSERT ON changes FOR EACH ROW
    DO IF(NEW.lane = 0, GET_LOCK(DATABASE(), 10) AND RELEASE_LOCK(DATABASE()), 0); DO GET_LOCK(DATABASE(), 0)`);
  const waiting = (table: string) => eventually(async () => (await site.sql(`SELECT 1 FROM ${table}`)).length > 0);
  const held = [site.origins[1].client.like("late", late)];
  await waiting("information_schema.processlist WHERE state = 'User lock'");
  (await client.like("other lane", other)).ok();
  held.push(site.origins[2].client.like("same lane", neighbour));
  await waiting("performance_schema.data_lock_waits");
  const ids = async () => (await feed.read()).map(({ id }) => id);
  assert.deepEqual(await ids(), ["other lane"]);

  await gate.query("DO RELEASE_LOCK(DATABASE())");
  for (const reply of await Promise.all(held)) reply.ok();
  assert.deepEqual(await ids(), ["late", "same lane"]);
});

test("pages of any size have each like once, on the long tail with many lanes and through any origin", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: { ...ON, likes: { lanes: 1024 } } });
  const like = (index: number) => ({ ns: "posts", id: `post${index % 700}`, user: `user${index}`, liked: true });
  const writing = together(
    12,
    (batch) => site.client.batch(numbered("", 250).map((index) => like(batch * 250 + +index))),
    2,
  );
  const users: string[] = [];
  for (let [cursor, turn] = ["", 0]; users.length < 3000; turn++) {
    const limit = [1, 77, 1000][turn % 3];
    const reply = await site.origins[turn % 2].client.changes({ cursor, limit: `${limit}`, wait: "10" });
    const { changes, next } = reply.json<{ changes: Change[]; next: string }>();
    assert.ok(changes.length > 0 && changes.length <= limit);
    users.push(...changes.map(({ user }) => user!));
    cursor = next;
  }
  await writing;
  assert.deepEqual(users.toSorted(), numbered("user", 3000).toSorted());
});

test("a reader who waits gets a change at once, and is answered when the origin stops", async (context) => {
  const site = await siteForTest(context, servers, EMBEDDED);
  const { client } = site;
  const startedAt = performance.now();
  const { changes, next } = (await client.changes({ wait: "1" })).json<{ changes: Change[]; next: string }>();
  assert.ok(changes.length === 0 && performance.now() - startedAt >= 1000);

  const looks = () => client.metric("seawall_mysql_queries_total", { purpose: "background" });
  const before = await looks();
  const readers = together(60, () => client.changes({ cursor: next, wait: "30", kinds: "ban" }));
  const waiting = client.changes({ cursor: next, wait: "30" });
  (await client.like("a", "ann")).ok();
  assert.equal((await waiting).json<{ changes: Change[] }>().changes[0].user, "ann");
  await eventually(async () => (await looks()) > before + 200);
  await site.origins[0].stop();
  for (const reply of await readers) assert.deepEqual(reply.json<{ changes: Change[] }>().changes, []);
});

test("bad calls are refused with their cause, and a token sees only its namespaces", async (context) => {
  const [narrow, reader] = [fresh() + fresh(), fresh() + fresh()];
  const site = await siteForTest(context, servers, EMBEDDED);
  const { client, secrets } = site;
  const service_tokens = [
    secrets.service,
    { token: narrow, namespaces: ["goods"] },
    { token: reader, scopes: ["read"] },
  ];
  site.origins[0].configure({ auth: { service_tokens } });
  await site.origins[0].restart();
  for (const [name, value] of Object.entries({ cursor: "nonsense", limit: "1001", wait: "31", kinds: "like,likes" })) {
    assertProblem(await client.changes({ [name]: value }), 400, new RegExp(name));
  }
  const as = (token: string, query = "") => client.call("GET", `/v1/changes${query}`, { token });
  assertProblem(await as(reader), 403, /scope "changes"/);
  assertProblem(await as(narrow, "?kinds=ban"), 403, /every namespace/);
  assertProblem(await client.call("POST", "/region/v1/changes", { token: narrow }), 403, /every namespace/);
  assertProblem(await client.service("/region/v1/changes", "nonsense"), 400, /not a region's question/);
  for (const ns of ["posts", "goods"]) await client.likeAll("a", ["ann"], true, ns);
  assert.deepEqual(
    (await as(narrow)).json<{ changes: Change[] }>().changes.map(({ ns }) => ns),
    ["goods"],
  );
  const { next } = (await (await siteForTest(context, servers, EMBEDDED)).client.changes()).json<{ next: string }>();
  assertProblem(await client.changes({ cursor: next }), 410, /another deployment/);
});

test("old changes go, and a cursor that has missed some gets 410", async (context) => {
  const site = await siteForTest(context, servers, { config: { changes: { retention: "1s" } } });
  const { client } = site;
  const [slow, prompt] = [new FeedReader(client), new FeedReader(client)];
  await Promise.all([slow.read(), prompt.read()]);
  await client.likeAll("a", ["ann"]);
  await eventuallyEqual(async () => (await prompt.read()).length, 1);
  await eventuallyEqual(() => site.sql("SELECT lane FROM changes"), []);
  assertProblem(await client.changes({ cursor: slow.cursor }), 410, /retention/);
  assert.deepEqual([await prompt.read(), await new FeedReader(client).read()], [[], []]);
});

test("with the feed off nothing is written, and no cursor spans that time", async (context) => {
  const site = await siteForTest(context, servers, { redis: false });
  const [origin] = site.origins;
  const { client } = origin;
  const restartWith = (changes?: object) => (origin.configure({ changes }), origin.restart());
  await client.likeAll("a", ["ann"]);
  await client.startJob("PUT", "/admin/bans/bot");
  assertProblem(await client.changes(), 404, /\[changes\]/);
  assert.deepEqual(await site.sql("SELECT lane FROM changes UNION SELECT lane FROM change_heads"), []);

  await restartWith({});
  // A command that lacks the section goes by the database.
  origin.configure({ changes: undefined });
  await importCsv(site, "ns,id,user\nposts,a,bob\n");
  const feed = new FeedReader(client);
  assert.deepEqual(await feed.lines(), ["import like a bob off>on"]);

  await restartWith(undefined);
  await restartWith({});
  assertProblem(await client.changes({ cursor: feed.cursor }), 410, /has been off/);
});

test("the example keeps each author's total through unlikes, a merge and its own crash", async (context) => {
  const site = await startSite({}, { config: ON });
  const { client, secrets } = site;
  const { folder } = scratchPlace();
  const own = new DatabaseSync(join(folder, "site.db"), { timeout: 5000 });
  own.exec("CREATE TABLE posts (id, author); INSERT INTO posts VALUES ('a', 'ann'), ('b', 'ann'), ('c', 'cy')");
  const example = new Process({
    name: "example",
    folder,
    command: ["node", join(ROOT, "examples/changes/likes-by-author.ts"), client.url, join(folder, "site.db")],
    env: { SEAWALL_TOKEN: secrets.service },
    ready: async () => own.prepare("SELECT * FROM feed").all(),
  });
  context.after(() => Promise.all([example.kill(), site.stop()]));
  const totals = () => Object.fromEntries(own.prepare("SELECT * FROM author_likes").all().map(Object.values));

  await example.start();
  for (const id of ["a", "b", "c"]) await client.likeAll(id, numbered("fan", 600));
  await eventuallyEqual(totals, { ann: 1200, cy: 600 });
  await client.startJob("POST", "/admin/subjects/posts/b/merge", { into: "a" });
  await client.likeAll("c", numbered("fan", 100), false);
  await example.kill();
  await example.start();
  await eventuallyEqual(totals, { ann: 600, cy: 500 });
});
