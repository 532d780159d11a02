import { deepStrictEqual } from "node:assert";
import {
  buildWorker,
  fresh,
  type Process,
  startRegions,
  startServers,
  stopRegions,
  together,
  type VitessServer,
} from "../../stack/index.ts";
import { cpuMicroseconds } from "../cpu.ts";
import { sampleItem } from "../load/items.ts";
import { drain, signedLikeLoad, ViralPost } from "../load/likes.ts";
import { commitZipfLikes } from "../load/long-tail.ts";
import { type Load, SLOT, type Target, wrk } from "../load/wrk.ts";
import { alternate, type Benchmark, type Figure, type Plan, withGrowth } from "../method.ts";
import { startWorkerd } from "../peers/workerd.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 3;
const COLD_ITEMS = 5_000;
const MOST_SIGNED_RATE = 40_000;
const TAIL_SUBJECTS = 100_000;
/** As many in a round as B9 sends, since the share that finds its slice loaded grows with them. */
const TAIL_LIKES_FOR_EACH_SECOND = 66_560;
const CATCH_UP_MS = 5 * 60_000;
/** As many as a site of the size that docs/capacity.md plans for would have. */
const MANY_LANES = { likes: { lanes: 256 } };

interface Work {
  name: string;
  /** The tiers that it uses. */
  tiers: Record<string, Process[]>;
  /** Returns how many reads or likes it made. */
  run(seconds: number): Promise<number>;
}

const untilDrained = ({ site }: Rig): Promise<void> =>
  site.client.untilStatus(({ backlog }) => backlog === 0, CATCH_UP_MS);

function batchedLikes(rig: Rig, tiers: Work["tiers"]): Work[] {
  const burst = async (seconds: number): Promise<number> => {
    const post = new ViralPost(rig);
    await post.burst(seconds);
    return post.likes;
  };
  const scatter = async (seconds: number): Promise<number> => {
    await commitZipfLikes(rig, TAIL_SUBJECTS, seconds * TAIL_LIKES_FOR_EACH_SECOND);
    return seconds * TAIL_LIKES_FOR_EACH_SECOND;
  };
  return [
    { name: "Like of one post, batched", tiers, run: burst },
    { name: "Like in the long tail, batched", tiers, run: scatter },
  ];
}

/** What the same likes cost a region that only follows the one that takes them. */
async function measureAbroad(plan: Plan, rig: Rig): Promise<Figure[]> {
  const abroad = await startServers();
  const both = await startRegions({
    near: { servers: rig, config: MANY_LANES },
    far: { servers: abroad, config: MANY_LANES },
  });
  const [near, far] = both.map(({ site }): Rig => ({ ...rig, site, origin: site.origins[0] }));
  const tiers = { Origin: [far.origin], "Redis primaries": await abroad.redis.primaries(), MySQL: [abroad.mysql] };
  const followed = ({ name, run }: Work): Work => ({
    name: name.replace("batched", "from another region"),
    tiers,
    async run(seconds) {
      const likes = await run(seconds);
      await untilDrained(near);
      const drainedMs = performance.now();
      await far.site.client.untilStatus(
        ({ changes }) => changes!.followers[0].lag_ms! < performance.now() - drainedMs,
        CATCH_UP_MS,
      );
      return likes;
    },
  });
  try {
    const figures = await measureAll(plan, far, batchedLikes(near, tiers).map(followed));
    const stored = ({ site }: Rig) => site.sql("SELECT SUM(likes) AS likes FROM lane_counts");
    deepStrictEqual(await stored(far), await stored(near));
    return figures;
  } finally {
    await stopRegions(both);
    await abroad.stop();
  }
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
      () => run(seconds).finally(() => untilDrained(rig)),
    );
    return Object.fromEntries(Object.keys(tiers).map((tier, index) => [tier, used[index] / units]));
  });
  return Object.entries(costs).map(([tier, value]) => ({ name: `${name}: ${tier}`, value, unit: " µs" }));
}

async function measureAll(plan: Plan, rig: Rig, works: Work[]): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const work of works) figures.push(...(await measure(plan, rig, work)));
  return figures;
}

export const cost: Benchmark = {
  title: "The CPU time that one read or like costs in each tier, with 256 lanes",
  needs: ["wrk"],
  async run(plan) {
    const build = await buildWorker();
    const config = { ...MANY_LANES, namespaces: { cold: { items: "public", memory_ttl: "0s" } } };
    const atHome = await withRig({ config }, async (rig) =>
      measureAll(plan, rig, await listWork(rig, await startWorkerd(rig, "edge", build))),
    );
    return { rates: [], figures: [...atHome, ...(await withRig({}, (rig) => measureAbroad(plan, rig)))] };
  },
};

export const vitessCost: Benchmark = {
  title: "The CPU time that one like costs on Vitess with two shards",
  needs: ["wrk"],
  run: (plan) =>
    withRig({ mysqlEngine: "vitess" }, async (rig) => {
      const tiers = { "Gateway and tablets": [rig.mysql], MySQL: [(rig.mysql as VitessServer).backend] };
      return { rates: [], figures: await measureAll(plan, rig, batchedLikes(rig, tiers)) };
    }),
};
