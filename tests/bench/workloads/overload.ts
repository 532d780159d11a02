import { Failure } from "../../stack/index.ts";
import { drain } from "../load/likes.ts";
import { Crowd } from "../load/offered.ts";
import { peakMemoryBytes } from "../memory.ts";
import {
  alternate,
  type Benchmark,
  latencies,
  MEGABYTE,
  percentile,
  type Plan,
  ratio,
  type Result,
  type Sample,
} from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 5;
const EXCESS = 3;
/** Batches under way, all within the origin's queue. The best throughput is the highest that one of these gives. */
const WIDTHS = [4, 12, 32];

/** Throws unless MySQL has every acknowledged like, and none that was refused. */
async function settle({ site, origin }: Rig, crowd: Crowd, rate: number): Promise<Sample> {
  await drain(site);
  const [{ likes }] = await site.sql<{ likes: number }>(
    "SELECT COUNT(*) AS likes FROM likes WHERE ns = 'posts' AND id = ?",
    [crowd.subject],
  );
  if (likes < crowd.acknowledged || likes > crowd.acknowledged + crowd.uncertain) {
    throw new Failure(
      `${crowd.acknowledged} likes were acknowledged and ${crowd.uncertain} uncertain, but MySQL has ${likes}`,
    );
  }
  return { rate, ...latencies(crowd.takenMs), memoryBytes: peakMemoryBytes(origin) };
}

async function measure(plan: Plan, ack: string, rig: Rig): Promise<Result> {
  let bestRate = 0;
  const [best, overloaded] = await alternate(
    plan,
    SECONDS,
    async (seconds) => {
      const samples: Sample[] = [];
      for (const width of WIDTHS) {
        const crowd = new Crowd(rig.site);
        samples.push(await settle(rig, crowd, await crowd.follow(width, seconds)));
      }
      const [highest] = samples.toSorted((a, b) => b.rate - a.rate);
      bestRate = highest.rate;
      return highest;
    },
    async (seconds) => {
      const crowd = new Crowd(rig.site);
      // A little more, since the last batches are still on their way when the time ends.
      const { rate, offeredRate } = await crowd.offer(1.05 * EXCESS * bestRate, seconds);
      const refusalMs = percentile(crowd.refusedMs, 0.99) ?? 0;
      return { ...(await settle(rig, crowd, rate)), excess: offeredRate / bestRate, refusalMs };
    },
  );
  const mode = `ack = ${ack}`;
  return {
    rates: [
      { name: `Seawall at its best, ${mode}`, unit: "likes", ...best },
      { name: `Seawall overloaded, ${mode}`, unit: "likes", ...overloaded },
    ],
    figures: [
      {
        name: `Load offered against the best throughput, ${mode}`,
        value: overloaded.excess,
        unit: "×",
        atLeast: EXCESS,
      },
      ratio(`Throughput kept under that load, ${mode}`, overloaded, best, 0.8),
      { name: `Peak memory, ${mode}`, value: peakMemoryBytes(rig.origin) / MEGABYTE, unit: "MB", atMost: 256 },
      { name: `A refusal's time at the 99th percentile, ${mode}`, value: overloaded.refusalMs, unit: "ms" },
    ],
  };
}

export const overload: Benchmark = {
  title: "Three times the likes that an origin can take",
  needs: [],
  async run(plan) {
    const results: Result[] = [];
    for (const ack of ["replica", "database"]) {
      results.push(await withRig({ config: { likes: { ack } } }, (rig) => measure(plan, ack, rig)));
    }
    return { rates: results.flatMap(({ rates }) => rates), figures: results.flatMap(({ figures }) => figures) };
  },
};
