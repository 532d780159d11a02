import { buildWorker, fresh, type Process, together, type VitessServer } from "../../stack/index.ts";
import { cpuMicroseconds } from "../cpu.ts";
import { likeFeed, LIKES_PER_SUBJECT } from "../load/feed.ts";
import { sampleItem } from "../load/items.ts";
import { drain, signedLikeLoad, ViralPost } from "../load/likes.ts";
import { type Load, SLOT, type Target, wrk } from "../load/wrk.ts";
import { alternate, type Benchmark, type Figure, type Plan, withGrowth } from "../method.ts";
import { startWorkerd } from "../peers/workerd.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 3;
const COLD_ITEMS = 5_000;
const MOST_SIGNED_RATE = 40_000;
const SUBJECTS_PER_SECOND = 500;

interface Work {
  name: string;
  /** The tiers that it uses. */
  tiers: Record<string, Process[]>;
  /** Returns how many reads or likes it made. */
  run(seconds: number): Promise<number>;
}

function batchedLikes(rig: Rig, tiers: Work["tiers"]): Work[] {
  const burst = async (seconds: number): Promise<number> => {
    const post = new ViralPost(rig);
    await post.burst(seconds);
    return post.likes;
  };
  let subjects = 0;
  const scatter = async (seconds: number): Promise<number> => {
    const added = seconds * SUBJECTS_PER_SECOND;
    await likeFeed(rig, subjects, (subjects += added));
    return added * LIKES_PER_SUBJECT;
  };

  return [
    // First, since it checks that MySQL holds no other likes.
    { name: "Like in the long tail, batched", tiers, run: scatter },
    { name: "Like of one post, batched", tiers, run: burst },
  ];
}

async function listWork(rig: Rig, edge: Target): Promise<Work[]> {
  const { origin, site, redis, mysql } = rig;
  const ids = Array.from({ length: COLD_ITEMS }, (_, index) => `item${index}`);
  await origin.client.putItem("hot", sampleItem(0));
  await together(ids.length, (index) => origin.client.putItem(ids[index], sampleItem(0), "cold"), 8);
  await drain(site);

  const send = (target: Target, load: Load) => async (seconds: number) =>
    (await wrk(target, { ...load, seconds })).requests;
  const sign = (target: Target) => (seconds: number) =>
    send(target, signedLikeLoad(rig, fresh(), seconds, MOST_SIGNED_RATE))(seconds);
  const [Origin, Worker] = [[origin], [edge]];
  const reading = { Origin, "Redis primaries": await redis.primaries() };
  const writing = { ...reading, MySQL: [mysql] };
  return [
    ...batchedLikes(rig, writing),
    { name: "Like of one post, signed", tiers: writing, run: sign(origin) },
    { name: "Like of one post, through the edge", tiers: { Worker, ...writing }, run: sign(edge) },
    { name: "Item from the edge's memory", tiers: { Worker }, run: send(edge, { path: "/v1/items/posts/hot" }) },
    { name: "Item from the origin's memory", tiers: { Origin }, run: send(origin, { path: "/v1/items/posts/hot" }) },
    { name: "Item from Redis", tiers: reading, run: send(origin, { path: `/v1/items/cold/${SLOT}`, values: ids }) },
  ];
}

async function measure(plan: Plan, rig: Rig, { name, tiers, run }: Work): Promise<Figure[]> {
  const [costs] = await alternate(plan, SECONDS, async (seconds) => {
    const [units, used] = await withGrowth(
      async () => Object.values(tiers).map(cpuMicroseconds),
      () => run(seconds).finally(() => drain(rig.site)),
    );
    return Object.fromEntries(Object.keys(tiers).map((tier, index) => [tier, used[index] / units]));
  });
  return Object.entries(costs).map(([tier, value]) => ({ name: `${name}: ${tier}`, value, unit: " µs" }));
}

export const cost: Benchmark = {
  title: "The CPU time that one read or like costs in each tier",
  needs: ["wrk"],
  async run(plan) {
    const build = await buildWorker();
    return withRig({ config: { namespaces: { cold: { items: "public", memory_ttl: "0s" } } } }, async (rig) => {
      const figures: Figure[] = [];
      for (const work of await listWork(rig, await startWorkerd(rig, "edge", build))) {
        figures.push(...(await measure(plan, rig, work)));
      }
      return { rates: [], figures };
    });
  },
};

export const vitessCost: Benchmark = {
  title: "The CPU time that one like costs on Vitess with two shards",
  needs: ["wrk"],
  run: (plan) =>
    withRig({ mysqlEngine: "vitess" }, async (rig) => {
      const tiers = { "Gateway and tablets": [rig.mysql], MySQL: [(rig.mysql as VitessServer).backend] };
      const figures: Figure[] = [];
      for (const work of batchedLikes(rig, tiers)) figures.push(...(await measure(plan, rig, work)));
      return { rates: [], figures };
    }),
};
