import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { readRedis } from "../../tools/chaos/snapshot.ts";
import {
  eventually,
  eventuallyEqual,
  fresh,
  type OriginClient,
  type Process,
  type Reply,
  type Servers,
  type Site,
  type SiteOptions,
  startSite,
  type Status,
  whileFrozen,
} from "../../tools/stack/index.ts";

/** Half of the shortest timeout towards a store. */
const NO_WAIT_MS = 375;

/** A site for one test, whose origins must live through it. */
export async function siteForTest(context: TestContext, servers: Servers, options?: SiteOptions): Promise<Site> {
  const site = await startSite(servers, options);
  const deaths: string[] = [];
  for (const origin of site.origins) origin.on("died", (cause) => deaths.push(cause));
  context.after(async () => {
    await Promise.all(site.origins.map((origin) => origin.kill()));
    assert.deepEqual(deaths, []);
    for (const origin of site.origins) assert.doesNotMatch(origin.log(), /panicked/);
  });
  return site;
}

/** Runs `work` while the processes are dead, and starts them again however it ends. */
async function whileDead<T>(processes: readonly Process[], work: () => Promise<T>): Promise<T> {
  await Promise.all(processes.map((process) => process.kill()));
  try {
    return await work();
  } finally {
    await Promise.all(processes.map((process) => process.start()));
  }
}

/** The two ways for a server to be away. */
export const OUTAGES = Object.entries({ dead: whileDead, frozen: whileFrozen });

/** Waits until the status of each running origin passes `check`. */
export async function untilStatus(site: Site, check: (status: Status) => boolean): Promise<void> {
  for (const origin of site.origins.filter(({ running }) => running)) {
    await eventually(async () => check(await origin.client.status()));
  }
}

export function users(count: number, prefix = fresh()): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

/** Like a careful client, repeats until each of the likes or unlikes is acknowledged. */
export async function likeAll(client: OriginClient, id: string, who: readonly string[], liked = true): Promise<void> {
  await eventually(async () => (await client.likeAll(id, who, liked)).every((result) => "liked" in result));
}

/** A new post with enough likes to use every lane, all of them in MySQL too. */
export async function likedPost(site: Site, likes = 200): Promise<{ id: string; likers: string[] }> {
  const post = { id: fresh(), likers: users(likes) };
  await likeAll(site.client, post.id, post.likers);
  await site.client.drain();
  return post;
}

export function isStale(reply: Reply): boolean {
  return /seawall-origin;[^,]*ttl=-\d+$/.test(reply.headers.get("cache-status") ?? "");
}

/** The median time of some calls made one after another. One pause of a busy machine does not move it. */
export async function medianMs(calls: number, call: () => Promise<unknown>): Promise<number> {
  const timesMs: number[] = [];
  while (timesMs.length < calls) {
    const startedMs = performance.now();
    await call();
    timesMs.push(performance.now() - startedMs);
  }
  return timesMs.toSorted((a, b) => a - b)[Math.floor(calls / 2)];
}

export async function assertNoWaiting(call: () => Promise<unknown>): Promise<void> {
  const ms = await medianMs(7, call);
  assert.ok(ms < NO_WAIT_MS, `the median call took ${Math.round(ms)} ms: ${String(call)}`);
}

/** A post's keys in Redis: `h` for its heads, `m????` for the members that those have no room for, `[hm]*` for both. */
export function keysOf(site: Site, kind: string, id: string): Promise<string[]> {
  return site.servers.redis.keys(`${site.name}:2:{*}:${kind}:posts:${id}`);
}

const READ_HEAD = `local loaded, likes, rev, _, _, _, _, _, cursor = struct.unpack('>Bi8I6I6I6bsBc0Bc0', redis.call('GET', KEYS[1]))
return { loaded, likes, rev, cursor }`;

/** The users that Redis holds of a post, sorted. */
export async function membersOf(site: Site, id: string): Promise<string[]> {
  return (await readRedis(site))
    .flatMap((lane) => (lane.id === id ? lane.members.map(({ user }) => user) : []))
    .toSorted();
}

/** The first of a post's heads. */
export async function headOf(site: Site, id: string) {
  const [key] = await keysOf(site, "h", id);
  const stored = await site.servers.redis.command<[number, number, number, string]>("EVAL", READ_HEAD, 1, key);
  const [loaded, likes, revision, cursor] = stored;
  return { loaded: loaded === 1, likes, revision, cursor };
}

/** What `seawall reconcile --all --dry-run` finds. */
export async function drift(site: Site): Promise<number> {
  const { stdout, stderr } = await site.origins[0].cli("reconcile", "--all", "--dry-run");
  const found = /would repair (\d+)\./.exec(stdout);
  assert.ok(found, stderr);
  return Number(found[1]);
}

/** MySQL holds exactly these likers, every origin serves their number as fresh, and Redis does not differ. */
export async function assertConverged(site: Site, id: string, likers: readonly string[], setAside = 0): Promise<void> {
  await site.client.drain(undefined, setAside);
  assert.deepEqual(await site.client.likers(id), likers.toSorted());
  for (const { client } of site.origins) {
    const read = async () => {
      const reply = await client.call("GET", `/v1/counts/posts/${id}`);
      return { ...reply.json<object>(), isStale: isStale(reply) };
    };
    await eventuallyEqual<object>(read, { count: likers.length, isStale: false });
  }
  assert.equal(await drift(site), 0);
}

/** Makes Redis believe that nobody has touched a post's slices since 1970. */
export async function age(site: Site, id: string): Promise<void> {
  const USED_AT = 21;
  for (const head of await keysOf(site, "h", id)) {
    await site.servers.redis.command("SETRANGE", head, USED_AT, Buffer.alloc(6));
    await site.servers.redis.command("ZADD", head.replace(/:h:.*/, ":resident"), 1, `head\nposts:${id}`);
  }
}

/** Waits for a pass of the sweeper, which shows by its dropping an old name. Passes are a second apart. */
export async function sweeperPass({ name, servers: { redis } }: Site): Promise<void> {
  const [residents, list] = [await redis.keys(`${name}:*:resident`), "head\nposts:old"];
  assert.ok(residents.length > 0);
  for (const key of residents) await redis.command("ZADD", key, 1, list);
  for (const key of residents) await eventuallyEqual(() => redis.command("ZSCORE", key, list), null);
}

/** Runs `work` while nobody else can read or write a table. */
export async function whileLocked<T>(site: Site, table: string, work: () => Promise<T>): Promise<T> {
  const connection = await site.servers.mysql.connect(site.name);
  try {
    await connection.query(`LOCK TABLES ${table} WRITE`);
    return await work();
  } finally {
    await connection.end();
  }
}
