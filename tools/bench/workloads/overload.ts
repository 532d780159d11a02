import { Failure, fresh } from "../../stack/index.ts";
import { batchLoad, BURST_SECONDS, storedLikes } from "../load/likes.ts";
import { wrk } from "../load/wrk.ts";
import { peakMemoryBytes } from "../memory.ts";
import { alternate, type Benchmark, MEGABYTE, type Plan, ratio, type Result, type Sample } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const EXCESS = 3;
/** The largest that the API takes. */
const BATCH_SIZE = 1000;
/** Batches under way, all within the origin's queue. The best throughput is the highest that one of these gives. */
const WIDTHS = [8, 32];
const OVERLOAD_CONNECTIONS = 512;

/** Rates are in likes a second. Throws unless MySQL has every acknowledged like, and none that was refused. */
async function offer(
  rig: Rig,
  seconds: number,
  connections: number,
  rate: number,
): Promise<Sample & { offered: number }> {
  const subject = fresh();
  const load = { ...batchLoad(rig, subject, BATCH_SIZE), seconds, connections, pace: rate / BATCH_SIZE };
  const sample = await wrk(rig.origin, load);
  const taken = BATCH_SIZE * (sample.requests - sample.refused);
  const [acknowledged, stored] = [taken - sample.failedOperations, await storedLikes(rig.site, subject)];
  if (stored < acknowledged || stored > taken) {
    throw new Failure(`${acknowledged} of ${taken} likes were acknowledged, but MySQL has ${stored}`);
  }
  const offered = (BATCH_SIZE * sample.requests) / seconds;
  return { ...sample, rate: (sample.rate * acknowledged) / sample.requests, offered };
}

async function measure(plan: Plan, ack: string, rig: Rig): Promise<Result> {
  let bestRate = 0;
  const [best, overloaded] = await alternate(
    plan,
    BURST_SECONDS,
    async (seconds) => {
      const samples: Sample[] = [];
      for (const width of WIDTHS) samples.push(await offer(rig, seconds, width, Infinity));
      const [highest] = samples.toSorted((a, b) => b.rate - a.rate);
      bestRate = highest.rate;
      return highest;
    },
    async (seconds) => {
      // A little more, so that the last requests, which may miss the end, do not leave it short.
      const sample = await offer(rig, seconds, OVERLOAD_CONNECTIONS, 1.05 * EXCESS * bestRate);
      return { ...sample, excess: sample.offered / bestRate };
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
        name: `Load against the best throughput, ${mode}`,
        value: overloaded.excess,
        unit: "×",
        atLeast: EXCESS,
      },
      ratio(`Throughput kept under that load, ${mode}`, overloaded, best, 0.8),
      { name: `Peak memory, ${mode}`, value: peakMemoryBytes(rig.origin) / MEGABYTE, unit: "MB", atMost: 256 },
    ],
  };
}

export const overload: Benchmark = {
  title: "Three times the likes that an origin can take",
  needs: ["wrk"],
  async run(plan) {
    const results: Result[] = [];
    for (const ack of ["replica", "database"]) {
      results.push(await withRig({ config: { likes: { ack } } }, (rig) => measure(plan, ack, rig)));
    }
    return { rates: results.flatMap(({ rates }) => rates), figures: results.flatMap(({ figures }) => figures) };
  },
};
