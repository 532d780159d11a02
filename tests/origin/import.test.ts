import assert from "node:assert/strict";
import { once } from "node:events";
import { after, afterEach, beforeEach, test } from "node:test";
import { spawnGroup } from "../../tools/stack/child.ts";
import {
  eventually,
  eventuallyEqual,
  seededRandom,
  type Site,
  startServers,
  startSite,
} from "../../tools/stack/index.ts";
import { csv, importText, saved, seawall, storedLikes } from "./transfer.ts";

const LANES = 16;
const servers = await startServers();
let site: Site;
beforeEach(async () => void (site = await startSite(servers)));
afterEach(() => site.stop());
after(() => servers.stop());

async function assertTiersAgree(): Promise<void> {
  await site.client.drain();
  assert.match(await seawall(site, "reconcile", "--all", "--dry-run"), /would repair 0\./);
}

/** Runs `work` while a transaction of the test's own holds a subject's tallies, on which an import then stops. */
async function whileLocked<T>(id: string, work: () => Promise<T>): Promise<T> {
  const connection = await servers.mysql.connect(site.name);
  const slices = Array.from({ length: LANES }, (_, lane) => ["posts", id, lane]);
  await connection.query("BEGIN; INSERT INTO lane_counts (ns, id, lane) VALUES ?", [slices]);
  return work().finally(() => connection.destroy());
}

/** The connections whose transactions wait for a lock. */
function blocked(): Promise<{ id: number }[]> {
  return site.sql(
    `SELECT processlist_id AS id FROM performance_schema.data_lock_waits
     JOIN performance_schema.threads ON thread_id = requesting_thread_id`,
  );
}

test("imported likes reach MySQL, a Redis that holds the subject, and its cached count", async () => {
  const { client } = site;
  (await client.like("007", "live")).ok();
  assert.equal(await client.liked("007", "zoë"), false);
  await eventuallyEqual(() => client.count("007"), 1);

  const file = "\uFEFFOur likes;;\r\n\r\nUser;ID;ns;At\r\nzoë;007;posts;25.03.2024 10:20\r\n;;;\r\n42;007;posts;\r\n";
  const { stdout, stderr } = await site.origins[0].cli("import", saved(site, file));
  assert.equal(stdout, "Likes: 2 new, 0 already there, 0 since unliked.\n");
  assert.match(stderr, /^Lines above the header, ignored: 1\nLikes with no `at`, dated now: 1\nTimes with no offset/);

  await assertTiersAgree();
  await eventuallyEqual(() => client.count("007"), 3);
  assert.equal(await client.liked("007", "zoë"), true);
  const mine = await client.call("GET", "/v1/me/likes/posts", { token: client.token("zoë") });
  assert.deepEqual(mine.json(), { likes: [{ id: "007", at: "2024-03-25T10:20:00Z" }], next: null });
  assert.equal((await client.like("007", "42")).json<{ changed: boolean }>().changed, false);
});

test("a live like or unlike stands, before or after the import and whatever its time", async () => {
  const { client } = site;
  await client.likeAll("a", ["liked"]);
  await client.likeAll("a", ["unliked"], false);
  await client.drain();
  const [live] = await storedLikes(site);

  const file = csv(
    "ns,id,user,at",
    4,
    (index) => `posts,a,${["liked", "unliked", "later", "later"][index]},2099-01-01`,
  );
  assert.equal(await importText(site, file), "Likes: 1 new, 2 already there, 1 since unliked.\n");
  (await client.like("a", "later", false)).ok();
  await client.drain();
  assert.equal(await importText(site, file), "Likes: 0 new, 2 already there, 2 since unliked.\n");

  await assertTiersAgree();
  assert.deepEqual(await storedLikes(site), [live]);
  await eventuallyEqual(() => client.count("a"), 1);
});

test("under live traffic each user ends as they last chose, or else as the file says", async () => {
  const [users, random] = [3_000, seededRandom(6)];
  const wanted = new Set(Array.from({ length: users }, (_, user) => `u${user}`));
  const importing = { isDone: false };
  const traffic = (async () => {
    while (!importing.isDone) {
      const ops = Array.from({ length: 20 }, () => ({
        ns: "posts",
        id: "viral",
        user: `u${Math.floor(random() * users * 1.2)}`,
        liked: random() < 0.5,
      }));
      await eventually(async () => (await site.client.batch(ops)).every((result) => !("error" in result)));
      for (const { user, liked } of ops) wanted[liked ? "add" : "delete"](user);
    }
  })();
  const file = csv("ns,id,user", users, (user) => `posts,viral,u${user}`);
  await importText(site, file).finally(() => (importing.isDone = true));
  await traffic;

  await assertTiersAgree();
  assert.deepEqual(await site.client.likers("viral"), [...wanted].toSorted());
  await eventuallyEqual(() => site.client.count("viral"), wanted.size);
});

test("an import that is killed half way is finished by running it again", async () => {
  const content = csv("ns,id,user", 2_500, (user) => `posts,${user < 2_000 ? "early" : "late"},u${user}`);
  const file = saved(site, content);
  await whileLocked("late", async () => {
    const child = await spawnGroup([...site.origins[0].seawall, "import", file], "ignore", {});
    const exit = once(child, "exit");
    await eventuallyEqual(async () => (await storedLikes(site)).length, 2_000);
    await eventually(async () => (await blocked()).length > 0);
    child.kill("SIGKILL");
    await exit;
    // Until MySQL gives its last transaction up, that could still commit.
    await eventuallyEqual(blocked, []);
  });

  assert.equal(await seawall(site, "import", file), "Likes: 500 new, 2,000 already there, 0 since unliked.\n");
  await assertTiersAgree();
  await eventuallyEqual(async () => [await site.client.count("early"), await site.client.count("late")], [2_000, 500]);
});

test("an import outlasts a lost connection to MySQL", async () => {
  const [importing] = await whileLocked("a", async () => {
    const started = importText(site, "ns,id,user\nposts,a,u1\n");
    await eventually(async () => site.sql("KILL ?", [(await blocked())[0].id]));
    return [started];
  });
  assert.equal(await importing, "Likes: 1 new, 0 already there, 0 since unliked.\n");
});

test("with no origin running, Redis catches up when one starts", async () => {
  (await site.client.like("a", "u1")).ok();
  await site.client.drain();
  await eventuallyEqual(() => site.client.count("a"), 1);
  await site.stop();

  const { status, stderr } = await site.origins[0].cli("import", saved(site, "ns,id,user\nposts,a,u2\n"));
  assert.equal(status, 0);
  assert.match(stderr, /MySQL has it all\. Redis follows once an origin is running/);
  await site.origins[0].start();
  await assertTiersAgree();
  await eventuallyEqual(() => site.client.count("a"), 2);
});

test("a total is added to the likes, and a later total replaces it", async () => {
  const { client } = site;
  (await client.like("/blog/a", "u1")).ok();
  await eventuallyEqual(() => client.count("/blog/a"), 1);

  const file = 'ns,id,count\nposts,/blog/a,"1,200"\nposts,/blog/b,7\n';
  for (let round = 0; round < 2; round++) assert.equal(await importText(site, file), "Totals: 2 set.\n");
  await client.drain();
  await eventuallyEqual(() => client.count("/blog/a"), 1_201);
  const { top } = (await client.call("GET", "/v1/top/posts")).json<{ top: { count: number }[] }>();
  assert.deepEqual(
    top.map(({ count }) => count),
    [1_201, 7],
  );

  await importText(site, '{"ns":"posts","id":"/blog/a","count":0}\n');
  await eventuallyEqual(async () => [await client.count("/blog/a"), await client.count("/blog/b")], [1, 7]);
  await assertTiersAgree();
});

test("a fault anywhere in a file keeps all of it out, and a dry run writes nothing", async () => {
  const [origin] = site.origins;
  const file = saved(site, "ns,id,user,at\nposts,1.2E+18,u1,2024-01-31\nposts,a,u1,03/04/2024\n");
  for (const flags of [[], ["--dry-run"]]) {
    const { status, stderr } = await origin.cli("import", file, ...flags);
    assert.equal(status, 1);
    assert.match(stderr, /nothing was imported from .*: 2 faults\n/);
    assert.match(stderr, /line 3: "03\/04\/2024" can be read in two ways.*--date-order dmy/);
    assert.match(stderr, /line 2: the id "1\.2E\+18" looks like a number.*--verbatim/);
  }
  assert.match((await origin.cli("import", origin.spec.folder)).stderr, /must be a file/);
  assert.match((await origin.cli("import", `${file}.lost`)).stderr, /\.lost: No such file/);

  const settled = ["import", file, "--verbatim", "--date-order", "dmy"];
  assert.match(await seawall(site, ...settled, "--dry-run"), /^The file can be imported\. Likes: 2\. Totals: 0\.\n/);
  assert.deepEqual(await storedLikes(site), []);
  await seawall(site, ...settled);
  const [first, second] = await storedLikes(site);
  assert.deepEqual([first.id, second.liked_at], ["1.2E+18", Date.UTC(2024, 3, 3) * 1_000]);
});
