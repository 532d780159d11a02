import { setTimeout as sleep } from "node:timers/promises";
import {
  cutOff,
  eventually,
  eventuallyEqual,
  Failure,
  fresh,
  type Process,
  startRegions,
  startServers,
  stopRegions,
  whileFrozen,
} from "../../stack/index.ts";
import { checkLikes, drain, ViralPost } from "../load/likes.ts";
import { peakMemoryBytes } from "../memory.ts";
import { alternate, type Benchmark, latencies, ratio, type Sample } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const SECONDS = 10;
const LINK_DELAY_MS = 100;
const LIKES_PER_SECOND = 5000;
const BATCH = 100;
const POLL_MS = 20;
const CATCH_UP_MS = 10 * 60_000;

/** Times each batch from its 200 in one region until the other's count is as high as it then was. */
async function likeSteadily(near: Rig, far: Rig, seconds: number): Promise<Sample> {
  const [subject, startedMs, batches] = [fresh(), performance.now(), (seconds * LIKES_PER_SECOND) / BATCH];
  const [answeredAt, timesMs, sent]: [number[], number[], Promise<void>[]] = [[], [], []];
  const send = async (batch: number): Promise<void> => {
    const users = Array.from({ length: BATCH }, (_, index) => `u${batch}.${index}`);
    const refused = (await near.site.client.likeAll(subject, users)).find((result) => "error" in result);
    if (refused) throw new Failure(`a like was refused: ${JSON.stringify(refused)}`);
    answeredAt.push(performance.now());
  };
  while (timesMs.length < batches) {
    const due = Math.min(batches, ((performance.now() - startedMs) * LIKES_PER_SECOND) / BATCH / 1000);
    while (sent.length < due) sent.push(send(sent.length));
    const seen = Math.floor((await far.site.client.count(subject)) / BATCH);
    timesMs.push(...answeredAt.slice(timesMs.length, seen).map((at) => performance.now() - at));
    if (performance.now() - startedMs > CATCH_UP_MS) throw new Failure("the likes never showed in the other region");
    await sleep(POLL_MS);
  }
  await Promise.all(sent);
  await checkLikes(far, subject, batches * BATCH);
  const rate = (1000 * batches * BATCH) / (answeredAt.at(-1)! - startedMs);
  return { rate, ...latencies(timesMs), memoryBytes: peakMemoryBytes(far.origin) };
}

export const regions: Benchmark = {
  title: "From a like in one region to its count in another, and catching up after a cut",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (alone) => {
      const abroad = await startServers();
      const both = await startRegions({ near: { servers: alone }, far: { servers: abroad } }, LINK_DELAY_MS);
      const [near, far] = both.map(({ site }): Rig => ({ ...alone, site, origin: site.origins[0] }));
      const farAway: Process[] = [far.origin, abroad.mysql, ...abroad.redis.nodes];

      /** B3's load, while the idle origins are kept from taking its cores. */
      const commitRate = (rig: Rig, idle: Process[]) => (seconds: number) =>
        whileFrozen(idle, async () => {
          const post = new ViralPost(rig);
          const sample = await post.sustain(seconds);
          await post.check();
          return sample;
        });
      const catchUp = async (seconds: number): Promise<Sample> => {
        await eventually(
          async () => (await far.site.client.status()).changes!.followers[0].lag_ms! < 2000,
          CATCH_UP_MS,
        );
        const [heal, post] = [cutOff(both), new ViralPost(near)];
        const sample = await post.sustain(seconds).finally(heal);
        const healedMs = performance.now();
        const stored = "SELECT COALESCE(SUM(likes), 0) AS likes FROM lane_counts WHERE ns = 'posts' AND id = ?";
        await eventuallyEqual(() => far.site.sql(stored, [post.subject]), [{ likes: post.likes }], CATCH_UP_MS);
        const rate = (1000 * post.likes) / (performance.now() - healedMs);
        await checkLikes(far, post.subject, post.likes);
        return { ...sample, rate, memoryBytes: peakMemoryBytes(far.origin) };
      };

      try {
        const [steady] = await alternate(plan, SECONDS, (seconds) => likeSteadily(near, far, seconds));
        await drain(far.site);
        const [caughtUp, one] = await alternate(plan, SECONDS, catchUp, commitRate(alone, [near.origin, farAway[0]]));
        return {
          rates: [
            { name: "Seawall, from a 200 to the other region's count", unit: "likes", ...steady },
            { name: "Seawall, catching up", unit: "rows", ...caughtUp, p50Ms: NaN, p99Ms: NaN },
            { name: "Seawall, one region with no feed", unit: "rows", ...one },
          ],
          figures: [
            { name: "From a like to its count in another region, p99", value: steady.p99Ms, unit: "ms", atMost: 3000 },
            ratio("Catching up against one region's commits", caughtUp, one, 0.5),
          ],
        };
      } finally {
        await stopRegions(both);
        await Promise.all(farAway.map((server) => server.kill()));
      }
    }),
};
