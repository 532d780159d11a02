import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, Failure, type Reply, seededRandom } from "../../stack/index.ts";
import { copyPosts } from "../load/copies.ts";
import { importRows } from "../load/rows.ts";
import { type Benchmark, type Figure, percentile } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const ORIGINALS = 10_000;
const LIKES_PER_SUBJECT = 10;
const USERS = 20_000;
const OLDEST_MS = 40 * 24 * 3_600_000;
const LISTS = ["count", "score"].flatMap((by) => ["", "1h", "24h", "7d", "30d"].map((window) => ({ by, window })));
const LIST_ROUNDS = 9;
/** Longer than a list stays in memory. */
const EXPIRY_MS = 2100;
const FRIEND_CALLS = 300;

const postId = (copy: number, rank: number): string => `p${`${copy}`.padStart(3, "0")}-${rank}`;

/** Every subject has a like, and the rest fall by Zipf's law. A third are down-votes. Recent days have the most. */
async function seed(rig: Rig, copies: number): Promise<void> {
  const [random, given] = [seededRandom(1), new Uint32Array(ORIGINALS)];
  await importRows(rig, "ns,id,user,at,reaction", ORIGINALS * LIKES_PER_SUBJECT, (index) => {
    const rank = index < ORIGINALS ? index : Math.floor(ORIGINALS ** random());
    const at = new Date(Date.now() - OLDEST_MS * random() ** 2).toISOString();
    return `posts,${postId(0, rank)},user${(rank + given[rank]++) % USERS},${at},${random() < 1 / 3 ? "down" : "up"}`;
  });
  const prefixes = Array.from({ length: copies }, (_, copy) => postId(copy, 0).slice(0, -1));
  await copyPosts(rig, prefixes[0], prefixes.slice(1));
}

async function timed(send: () => Promise<Reply>): Promise<[number, Reply]> {
  const sentMs = performance.now();
  const reply = (await send()).ok();
  return [performance.now() - sentMs, reply];
}

async function topLists({ site }: Rig): Promise<Figure[]> {
  const timesMs = LISTS.map((): number[] => []);
  for (let round = 0; round < LIST_ROUNDS; round++, await sleep(EXPIRY_MS)) {
    for (const [index, { by, window }] of LISTS.entries()) {
      const path = `/v1/top/posts?limit=100&by=${by}${window && `&window=${window}`}`;
      const [ms, reply] = await timed(() => site.client.call("GET", path));
      if (reply.headers.get("cache-status")?.includes("hit")) throw new Failure(`${path} came from a cache`);
      deepStrictEqual(reply.json<{ top: unknown[] }>().top.length, 100);
      timesMs[index].push(ms);
    }
  }
  return LISTS.map(({ by, window }, index) => ({
    name: `Top 100 by ${by}, ${window || "all time"}`,
    value: percentile(timesMs[index], 0.5),
    unit: "ms",
    atMost: 50,
  }));
}

async function friends({ site }: Rig): Promise<Figure[]> {
  const ids = Array.from({ length: 30 }, (_, index) => postId(0, 10 * (index + 1)));
  const users = Array.from({ length: 200 }, (_, index) => `user${3 * index}`);
  const ask = () => timed(() => site.client.service("/v1/batch/likers", { ns: "posts", ids, users }));
  const queries = () => site.client.metric("seawall_mysql_queries_total", { purpose: "counts" });
  const [coldMs, cold] = await ask();
  await eventually(async () => {
    const before = await queries();
    await ask();
    return (await queries()) === before;
  });
  const timesMs: number[] = [];
  while (timesMs.length < FRIEND_CALLS) {
    const [ms, reply] = await ask();
    deepStrictEqual(reply.text, cold.text);
    timesMs.push(ms);
  }
  return [
    { name: "30 ids by 200 friends, warm", value: percentile(timesMs, 0.5), unit: "ms", atMost: 20 },
    { name: "The same, p99", value: percentile(timesMs, 0.99), unit: "ms" },
    { name: "The same, cold", value: coldMs, unit: "ms" },
  ];
}

export const lists: Benchmark = {
  title: "Top lists and friends, with 10M votes over 1M subjects",
  needs: [],
  run: (plan) =>
    withRig(
      { config: { namespaces: { posts: { reactions: ["up", "down"], weights: { down: -1 } } } } },
      async (rig) => {
        await seed(rig, plan.quick ? 10 : 100);
        return { rates: [], figures: [...(await topLists(rig)), ...(await friends(rig))] };
      },
    ),
};
