import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import {
  eventuallyEqual,
  seededRandom,
  serversForFile,
  type Site,
  startRedis,
  together,
} from "../../tools/stack/index.ts";
import { anotherOrigin, keysOf, metricOf, numbered, siteForTest } from "./rig.ts";
import { tappedSite, WRITING_LIKES } from "./tap.ts";

const cluster = await serversForFile("cluster");
const single = { ...cluster, redis: await startRedis("single") };
after(() => single.redis.stop());

async function storedLikers(site: Site, id: string): Promise<string[]> {
  const rows = await site.sql<{ user: string }>("SELECT user FROM likes WHERE id = ? AND liked ORDER BY user", [id]);
  return rows.map((row) => row.user);
}

/** The rows, both kinds of count row and every origin agree on who likes the subject. */
async function assertSettles(site: Site, id: string, users: string[]): Promise<void> {
  await site.client.drain();
  assert.deepEqual(await storedLikers(site, id), users.toSorted());
  const counts = await site.sql(
    "SELECT total, (SELECT SUM(likes) FROM lane_counts WHERE id = ?) AS lanes FROM subjects WHERE id = ?",
    [id, id],
  );
  assert.deepEqual(counts, [{ total: users.length, lanes: users.length }]);
  for (const origin of site.origins) await eventuallyEqual(() => origin.client.count(id), users.length);
}

for (const servers of [cluster, single]) {
  for (const ack of ["replica", "database"]) {
    describe(`on a ${servers.redis.mode} Redis with ack = ${ack}`, () => {
      const options = { origins: 2, config: { likes: { ack } } };

      test("a user counts once, the later call wins, and any origin shows it at once", async (context) => {
        const site = await siteForTest(context, servers, options);
        const clients = site.origins.map((origin) => origin.client);
        const isCommittedFirst = ack === "database" || servers === single;
        let before = false;
        for (const [index, liked] of [false, true, true, false, false, true, false, true].entries()) {
          const reply = await clients[index % 2].like("post", "fan", liked);
          assert.deepEqual(reply.json(), { liked, changed: liked !== before, count: Number(liked) });
          if (isCommittedFirst) assert.deepEqual(await storedLikers(site, "post"), liked ? ["fan"] : []);
          assert.equal(await clients[(index + 1) % 2].liked("post", "fan"), liked);
          assert.equal(await clients[index % 2].liked("post", "another"), false);
          before = liked;
        }
        await assertSettles(site, "post", ["fan"]);
      });

      test("a crowd that repeats itself and changes its mind ends exactly right", async (context) => {
        const site = await siteForTest(context, servers, options);
        const random = seededRandom(1);
        const likers: string[] = [];
        const groups = numbered("group", 8).map((group) => {
          const users = numbered(`${group}-`, 100);
          const rounds = numbered("", 4).map(() => users.map((user) => ({ user, liked: random() < 0.6 })));
          likers.push(...rounds[3].filter((click) => click.liked).map((click) => click.user));
          return rounds;
        });
        await together(groups.length, async (group) => {
          for (const [round, clicks] of groups[group].entries()) {
            const ops = clicks.map((click) => ({ ns: "posts", id: "viral", ...click }));
            const replies = await Promise.all(site.origins.map((origin) => origin.client.batch(ops)));
            for (const [index, { liked }] of clicks.entries()) {
              const changes = replies.filter((results) => "changed" in results[index] && results[index].changed);
              const before = groups[group][round - 1]?.[index].liked ?? false;
              assert.equal(changes.length, Number(liked !== before), JSON.stringify(replies.map((all) => all[index])));
            }
          }
        });
        await assertSettles(site, "viral", likers);
      });
    });
  }
}

test("with ack = replica, a like is answered once a replica has it, and MySQL follows", async (context) => {
  const { site, tap } = await tappedSite(context, cluster);
  tap.hold(WRITING_LIKES);
  assert.deepEqual((await site.client.like("post", "fan")).json(), { liked: true, changed: true, count: 1 });
  const replicas = await cluster.redis.replicas();
  const copies = await Promise.all(
    replicas.map((node) => node.command<string[]>("KEYS", `${site.name}:*}:h:posts:post`)),
  );
  assert.equal(copies.flat().length, 1);
  assert.deepEqual(await storedLikers(site, "post"), []);
  assert.equal(await site.client.backlog(), 1);
  await eventuallyEqual(() => site.client.count("post"), 1);
  tap.release();
  await assertSettles(site, "post", ["fan"]);
});

test("one post's likes lie on every primary, and cost no round trip each", async (context) => {
  const site = await siteForTest(context, cluster);
  const users = numbered("fan", 5000);
  await cluster.redis.onPrimaries("CONFIG", "RESETSTAT");
  await together(5, (index) => site.client.likeAll("viral", users.slice(index * 1000, (index + 1) * 1000)), 1);
  await assertSettles(site, "viral", users);
  const shards = await cluster.redis.onPrimaries<string[]>("KEYS", `${site.name}:*}:m*:viral`);
  for (const keys of shards) assert.ok(keys.length > 250, `a primary has ${keys.length} of 1,024 shards`);
  const infos = await Promise.all((await cluster.redis.primaries()).map((node) => node.info("commandstats")));
  const appends = infos.reduce((sum, info) => sum + Number(/calls=(\d+)/.exec(info.cmdstat_xadd)?.[1]), 0);
  assert.equal(appends, 5 * 16);
  assert.ok((await site.client.metric("seawall_mysql_queries_total", { purpose: "likes" })) <= 10);
});

test("frantic clicks are folded before they reach MySQL", async (context) => {
  const { site, tap } = await tappedSite(context, cluster);
  tap.hold(WRITING_LIKES);
  await together(41, async (click) => (await site.client.like("post", "fan", click % 2 === 0)).ok(), 1);
  tap.release();
  await assertSettles(site, "post", ["fan"]);
  const [{ writes }] = await site.sql<{ writes: number }>(
    `SELECT count_write AS writes FROM performance_schema.table_io_waits_summary_by_table
     WHERE object_schema = ? AND object_name = 'likes'`,
    [site.name],
  );
  // The batch that was held, and then all the rest as an insert that turns into an update.
  assert.ok(writes <= 3, `${writes} writes`);
});

test("origins share the relay, and move each operation once", async (context) => {
  const site = await siteForTest(context, cluster, { origins: 2 });
  const users: string[] = [];
  const relayed = () => Promise.all(site.origins.map((origin) => origin.client.metric("seawall_likes_relayed_total")));
  await eventuallyEqual(async () => {
    const more = numbered(`fan${users.length}-`, 20);
    users.push(...more);
    await site.client.likeAll("post", more);
    return (await relayed()).map((operations) => operations > 0);
  }, [true, true]);
  await assertSettles(site, "post", users);
  await eventuallyEqual(() => metricOf(site, "seawall_likes_relayed_total"), users.length);
});

test("the lease of a relay that died runs out, and another origin finishes its work", async (context) => {
  const { site, tap } = await tappedSite(context, cluster);
  const users = numbered("fan", 100);
  tap.hold(WRITING_LIKES);
  await site.client.likeAll("post", users);
  await tap.untilHolding();
  await site.origins.shift()?.kill();
  tap.release();
  await anotherOrigin(site);
  await assertSettles(site, "post", users);
});

test("a call wins over an earlier one from a clock that is ahead", async (context) => {
  const site = await siteForTest(context, cluster);
  (await site.client.like("post", "fan")).ok();
  await site.client.drain();
  const [head] = await keysOf(site, "h:posts:post");
  const version = (Date.now() + 3_600_000) * 1000;
  await site.sql("UPDATE likes SET version = ?", [version]);
  const overwrite = "redis.call('SETRANGE', KEYS[1], string.find(redis.call('GET', KEYS[1]), 'fan') + 3, ARGV[1])";
  await cluster.redis.command("EVAL", overwrite, 1, head, `${version * 2}`);
  assert.deepEqual((await site.client.like("post", "fan", false)).json(), { liked: false, changed: true, count: 0 });
  await assertSettles(site, "post", []);
});
