import { setTimeout as sleep } from "node:timers/promises";
import { fresh } from "../../stack/index.ts";
import { checkLikes } from "../load/likes.ts";
import { peakMemoryBytes } from "../memory.ts";
import { alternate, type Benchmark, latencies } from "../method.ts";
import { withRig } from "../rig.ts";

const SECONDS = 5;
/** Long enough for the origin to fall idle between two likes. */
const PAUSE_MS = 50;

export const loneLike: Benchmark = {
  title: "One like at a time on an idle origin",
  needs: [],
  run: (plan) =>
    withRig({}, async (rig) => {
      const [ours] = await alternate(plan, SECONDS, async (seconds) => {
        const subject = fresh();
        const timesMs: number[] = [];
        for (const endMs = performance.now() + seconds * 1000; performance.now() < endMs; await sleep(PAUSE_MS)) {
          const sentMs = performance.now();
          (await rig.site.client.like(subject, fresh())).ok();
          timesMs.push(performance.now() - sentMs);
        }
        await checkLikes(rig, subject, timesMs.length);
        return { rate: timesMs.length / seconds, ...latencies(timesMs), memoryBytes: peakMemoryBytes(rig.origin) };
      });
      return {
        rates: [{ name: "Seawall, paced", unit: "likes", ...ours }],
        figures: [{ name: "A lone like's median time", value: ours.p50Ms, unit: "ms", atMost: 10 }],
      };
    }),
};
