import assert from "node:assert/strict";
import { test } from "node:test";
import { assertUnavailable } from "../edge/rig.ts";
import {
  eventually,
  eventuallyEqual,
  fresh,
  run,
  seededRandom,
  serversForFile,
  type Site,
  whileFrozen,
} from "../../tools/stack/index.ts";
import {
  assertConverged,
  drift,
  keysOf,
  likeAll,
  likedPost,
  siteForTest,
  untilStatus,
  users,
  whileLocked,
} from "./rig.ts";

const servers = await serversForFile("cluster");
const { redis, mysql } = servers;

interface Report {
  checked: number;
  repaired: number;
}

async function reconcile(site: Site): Promise<Report> {
  const { checked, repaired } = (await site.client.admin("POST", "/admin/reconcile")).json<Report>();
  return { checked, repaired };
}

/** Makes all that has happened so far older than the last run. */
async function markAllChecked(site: Site): Promise<void> {
  await reconcile(site);
  await site.sql("UPDATE jobs SET last_start = NOW(6) + INTERVAL 1 HOUR WHERE name = 'reconcile'");
}

/** One of a post's members in Redis, and the key that holds it. */
async function someMember(site: Site, id: string): Promise<{ key: string; user: string }> {
  const [key] = await keysOf(site, "m????", id);
  const [user] = await redis.command<string[]>("HKEYS", key);
  return { key, user };
}

/** Each way of planting drift, with the number of things that it makes wrong. */
const DRIFTS: [name: string, wrong: number, plant: (site: Site, id: string) => Promise<unknown>][] = [
  ["a wrong count row", 1, (site) => site.sql("UPDATE lane_counts SET likes = likes + 7 WHERE lane = 3")],
  ["a missing count row", 1, (site) => site.sql("DELETE FROM lane_counts WHERE lane = 3")],
  ["a wrong sum", 1, (site) => site.sql("UPDATE subjects SET likes = 1")],
  [
    "a wrong head",
    1,
    async (site, id) => redis.command("BITFIELD", (await keysOf(site, "h", id))[0], "INCRBY", "i64", 8, 5),
  ],
  [
    "a member that Redis lacks, and so a wrong head",
    2,
    (site, id) => someMember(site, id).then(({ key, user }) => redis.command("HDEL", key, user)),
  ],
  [
    "a member that Redis has as an old unlike, and so a wrong head",
    2,
    (site, id) => someMember(site, id).then(({ key, user }) => redis.command("HSET", key, user, 3)),
  ],
  ["a member that only Redis has, and so a wrong count row", 2, (site) => site.sql("DELETE FROM likes LIMIT 1")],
];

for (const [name, wrong, plant] of DRIFTS) {
  test(`it finds and mends ${name}`, async (context) => {
    const site = await siteForTest(context, servers);
    const { id, likers } = await likedPost(site);
    await plant(site, id);
    assert.equal(await drift(site), wrong);
    assert.deepEqual(await reconcile(site), { checked: 1, repaired: wrong });
    await assertConverged(site, id, likers);
    assert.deepEqual(await site.sql("SELECT likes FROM subjects"), [{ likes: likers.length }]);
  });
}

test("it finds and mends each drift in lanes that are too large to be read whole", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 2 } } });
  const { id, likers } = await likedPost(site, 1000);
  const { key, user } = await someMember(site, id);
  await redis.command("HDEL", key, user);
  await site.sql("DELETE FROM likes WHERE user <> ? LIMIT 1", [user]);
  assert.equal(await drift(site), 4);
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 4 });
  await assertConverged(site, id, likers);
});

test("a large subject is scanned again only when a twentieth of it has changed, or its tallies differ", async (context) => {
  const site = await siteForTest(context, servers, { config: { likes: { lanes: 2 } } });
  const { id, likers } = await likedPost(site, 1000);
  const gain = async (count: number): Promise<void> => {
    for (let left = count; left > 0; left -= 1000) {
      const more = users(Math.min(left, 1000));
      await likeAll(site.client, id, more);
      likers.push(...more);
    }
    await site.client.drain();
  };
  // Only a scan finds this, since every tally stays right.
  const ageOneRow = () => site.sql("UPDATE likes SET version = 1 WHERE user = ?", [likers[0]]);
  await gain(10_000);
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 0 });

  await ageOneRow();
  await gain(10);
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 0 });
  await gain(600);
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 1 });

  await gain(10);
  await site.sql("UPDATE lane_counts SET likes = likes + 1 WHERE lane = 0");
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 1 });
  await ageOneRow();
  assert.equal(await drift(site), 1);
});

test("it finds likes that were lost from an outbox, of which MySQL has no trace", async (context) => {
  const site = await siteForTest(context, servers);
  const { id, likers } = await likedPost(site);
  await reconcile(site);
  await site.sql("UPDATE subjects SET changed_at = NOW(6) - INTERVAL 1 DAY");
  const newcomers = users(5);
  await whileFrozen([mysql], async () => {
    await untilStatus(site, (state) => !state.mysql.up);
    await likeAll(site.client, id, newcomers);
    for (const key of await redis.keys(`${site.name}:*:outbox*`)) await redis.command("DEL", key);
  });
  await site.client.drain();
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 5 });
  await assertConverged(site, id, [...likers, ...newcomers]);

  await site.sql("DELETE FROM likes; DELETE FROM lane_counts; DELETE FROM subjects");
  assert.deepEqual(await reconcile(site), { checked: 1, repaired: 205 });
  await assertConverged(site, id, [...likers, ...newcomers]);
});

test("the command checks what changed, or with --all everything, and shows its progress", async (context) => {
  const site = await siteForTest(context, servers);
  const [origin] = site.origins;
  await site.client.batch(users(150).map((id) => ({ ns: "posts", id, user: "alice", liked: true })));
  await site.client.drain();
  await markAllChecked(site);
  await site.sql("UPDATE lane_counts SET likes = 9 ORDER BY id DESC LIMIT 2");
  const output = async (...flags: string[]): Promise<string> => run([...origin.seawall, "reconcile", ...flags]);

  assert.equal(await output("--dry-run"), "Checked 0 subjects and would repair 0.\n");
  assert.equal(await output("--all", "--dry-run"), "Checked 150 subjects and would repair 2.\n");
  assert.equal(await output("--all"), "Checked 150 subjects and repaired 2.\n");
  assert.equal((await site.client.status()).last_reconcile?.repaired, 2);

  // `script` gives it a terminal.
  const line = `stty cols 80 rows 24; ${origin.seawall.map((word) => `'${word}'`).join(" ")} reconcile --all`;
  const screen = await run(["script", "-qec", line, "/dev/null"], { env: { TERM: "xterm" } });
  assert.match(screen, /█.* 128\/150 subjects, .* left[^]*Checked 150 subjects and repaired 0\./);
});

test("it runs by schedule", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: { likes: { reconcile_every: "1s" } } });
  const { id } = await likedPost(site);
  await site.sql("UPDATE lane_counts SET likes = 0; UPDATE subjects SET changed_at = NOW(6)");
  await eventuallyEqual(
    () => site.sql("SELECT SUM(likes) AS likes FROM lane_counts WHERE id = ?", [id]),
    [{ likes: 200 }],
  );
});

test("one run goes at a time, and a run that lacks a tier fails and leaves the way free", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2 });
  await likedPost(site);
  const [first] = await whileLocked(site, "subjects", async () => {
    const running = reconcile(site);
    await eventuallyEqual(
      async () => (await site.sql("SELECT 1 FROM jobs WHERE name = 'reconcile' AND holder IS NOT NULL")).length,
      1,
    );
    assert.equal((await site.origins[1].client.admin("POST", "/admin/reconcile")).status, 409);
    const { status: exitCode, stderr } = await site.origins[1].cli("reconcile");
    assert.deepEqual([exitCode, stderr], [1, "seawall: a reconciliation is already running\n"]);
    return [running];
  });
  assert.deepEqual(await first, { checked: 1, repaired: 0 });

  await whileFrozen(redis.nodes, async () => assertUnavailable(await site.client.admin("POST", "/admin/reconcile")));
  assert.equal((await eventually(() => reconcile(site))).repaired, 0);
});

for (const ack of ["replica", "database"]) {
  test(`under live traffic, with sweeps and ack = ${ack}, it repairs nothing`, async (context) => {
    await redis.healthy();
    const likes = { ack, idle_time: "1s", lanes: 4 };
    const site = await siteForTest(context, servers, { origins: 2, config: { likes } });
    const [random, ids, crowd] = [seededRandom(4), [fresh(), ...users(30)], users(300)];
    await likeAll(site.client, ids[0], users(1000));
    await likeAll(site.client, ids[0], crowd);
    const pick = <T>(values: T[]): T => values[Math.floor(random() ** 3 * values.length)];
    const load = { isLive: true, batches: 0 };
    const traffic = site.origins.map(async ({ client }) => {
      for (; load.isLive; load.batches++) {
        const operation = () => ({ ns: "posts", id: pick(ids), user: pick(crowd), liked: random() < 0.6 });
        await client.batch(Array.from({ length: 20 }, operation));
      }
    });
    try {
      for (let runs = 0; runs < 4 || load.batches < 200; runs++) {
        const { stdout, stderr } = await site.origins[0].cli("reconcile", "--all");
        assert.match(stdout, /and repaired 0\./, stdout + stderr);
      }
    } finally {
      load.isLive = false;
      await Promise.all(traffic);
    }
    assert.ok((await site.client.status()).last_reconcile!.checked > 20);
    await site.client.drain();
    await assertConverged(site, ids[0], await site.client.likers(ids[0]));
  });
}
