import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { eventually, eventuallyEqual, serversForFile, type Site, together } from "../../tools/stack/index.ts";
import { pin, untilHot } from "./hot.ts";
import { assertReplacedWithin, itemLoads, keysOf, siteForTest } from "./rig.ts";

const servers = await serversForFile("cluster");
const { redis } = servers;
const READS = 600;

/** Every read goes to Redis, only a pin promotes, and no second delete comes to an invalidation's aid. */
async function siteWithPost(context: TestContext): Promise<Site> {
  const config = { hot: { threshold: 1e9 }, namespaces: { posts: { memory_ttl: "0s", source_lag: "1h" } } };
  const site = await siteForTest(context, servers, { config });
  await site.client.putItem("post", "1");
  (await site.client.item("post")).ok();
  return site;
}

/** How many reads each primary served, most first, by its own count of commands that each read costs once. */
async function readsByPrimary(read: () => Promise<unknown>, commands: string[]): Promise<number[]> {
  await redis.onPrimaries("CONFIG", "RESETSTAT");
  await together(READS, read, 1);
  const infos = await Promise.all((await redis.primaries()).map((node) => node.info("commandstats")));
  const calls = infos.map((info) =>
    commands.reduce((sum, name) => sum + Number(/calls=(\d+)/.exec(info[`cmdstat_${name}`] ?? "")?.[1] ?? 0), 0),
  );
  return calls.toSorted((a, b) => b - a);
}

for (const [kind, commands, read] of [
  ["item", ["pttl"], (site: Site) => site.client.item("post")],
  ["count", ["pttl", "mget"], (site: Site) => site.client.count("post")],
] as const) {
  test(`promotion spreads one ${kind}'s reads from one primary over all three`, async (context) => {
    const site = await siteWithPost(context);
    await read(site);
    const before = await readsByPrimary(() => read(site), [...commands]);
    await pin(site, "post");
    const after = await readsByPrimary(() => read(site), [...commands]);
    context.diagnostic(`${READS} reads by primary: ${before.join(", ")}, and promoted ${after.join(", ")}`);
    assert.deepEqual(before, [READS, 0, 0]);
    assert.ok(after[2] > 0.2 * READS && after[0] < 0.5 * READS, after.join());
    assert.equal(await itemLoads(site), 1);
  });
}

test("replicas are placed one on each primary, and die within a second", async (context) => {
  const site = await siteWithPost(context);
  await pin(site, "post", "?rate=1400000");
  await eventuallyEqual(async () => {
    await together(20, () => site.client.item("post"), 1);
    return (await redis.onPrimaries<string[]>("KEYS", `${site.name}:*:ir:*`)).map((keys) => keys.length);
  }, [1, 1, 1]);
  for (const key of await keysOf(site, "ir:*")) {
    const life = await redis.command<number>("PTTL", key);
    assert.ok(life !== -1 && life <= 1000, `${life} ms`);
  }
});

test("a key that is demoted between a read and an update leaves no replica behind", async (context) => {
  const site = await siteWithPost(context);
  await pin(site, "post");
  await eventually(async () => {
    await together(20, () => site.client.item("post"), 1);
    // Kept alive, so that only the invalidation can remove them.
    const kept = await Promise.all((await keysOf(site, "ir:*")).map((key) => redis.command("EXPIRE", key, 600)));
    assert.deepEqual(kept, [1, 1]);
  });
  (await site.client.admin("DELETE", "/admin/hot/posts/post")).ok();
  await untilHot(site, []);
  await site.client.putItem("post", "2");
  assert.deepEqual(await keysOf(site, "ir:*"), []);
  await pin(site, "post");
  await together(20, async () => assert.equal((await site.client.item("post")).text, "2"), 1);
});

test("a replica's fill that arrives after an update dies as if it had come in time", async (context) => {
  const site = await siteWithPost(context);
  await pin(site, "post");
  // The slow log gives the origin's own command, which is then sent again as a delayed packet would be.
  await redis.onPrimaries("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10_000);
  const fill = await eventually(async () => {
    await site.client.item("post");
    const entries = (await redis.onPrimaries<[number, number, number, string[]][]>("SLOWLOG", "GET", -1)).flat();
    const fills = entries.filter(([, , , [name, key]]) => name === "SET" && key.endsWith(":ir:posts:post"));
    return fills[0][3].slice(1);
  });
  await redis.onPrimaries("CONFIG", "SET", "slowlog-log-slower-than", -1);
  assert.match(fill[1], /"1$/);

  await site.client.putItem("post", "2");
  await redis.command("SET", ...fill);
  const anyOld = async () => {
    const replies = await together(15, () => site.client.item("post"), 1);
    return replies.find((reply) => reply.text !== "2") ?? replies[0];
  };
  await assertReplacedWithin(1000, anyOld, "2");
  await eventually(async () => (await redis.command("GET", fill[0])) !== fill[1]);
  await redis.command("SET", ...fill);
  assert.equal((await anyOld()).text, "2");
});

test("a promoted count follows its likes within 2 s", async (context) => {
  const site = await siteWithPost(context);
  await pin(site, "post");
  await eventually(async () => {
    await together(20, () => site.client.count("post"), 1);
    return (await keysOf(site, "tr:*")).length === 2;
  });
  (await site.client.like("post", "fan")).ok();
  await assertReplacedWithin(2000, () => site.client.call("GET", "/v1/counts/posts/post"), '{"count":1}');
});
