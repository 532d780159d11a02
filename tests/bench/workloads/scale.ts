import { FEED_SECONDS, feedPages, feedReader, LIKES_PER_SUBJECT, seedFeed } from "../load/feed.ts";
import { BURST_SECONDS, ViralPost } from "../load/likes.ts";
import { redisDataBytes } from "../memory.ts";
import { alternate, type Benchmark, MEGABYTE, type Plan, type Rate, ratio, type Result } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const MOST_MEMORY_MB = 256;

interface Growth {
  /** The rate with few likes stored, and with ten times as many. */
  rates: Rate[];
  bytesPerLike: number;
}

function sizes(plan: Plan): number[] {
  return plan.quick ? [20_000, 200_000] : [1_000_000, 10_000_000];
}

/** Each size gets servers of its own, since the bursts that measure it also add to it. */
async function viralAt(plan: Plan, likes: number): Promise<{ rate: Rate; bytesPerLike: number }> {
  return withRig({}, async (rig) => {
    const emptyBytes = await redisDataBytes(rig.redis);
    const post = new ViralPost(rig);
    await post.sustain(Infinity, likes);
    const bytesPerLike = ((await redisDataBytes(rig.redis)) - emptyBytes) / post.likes;
    const [sample] = await alternate(plan, BURST_SECONDS, async (seconds) => {
      const burst = await post.burst(seconds);
      await post.check();
      return burst;
    });
    return {
      rate: { name: `Burst on a post with ${likes.toLocaleString("en")} likes`, unit: "likes", ...sample },
      bytesPerLike,
    };
  });
}

async function growViral(plan: Plan): Promise<Growth> {
  const [few, many] = sizes(plan);
  const [small, large] = [await viralAt(plan, few), await viralAt(plan, many)];
  return { rates: [small.rate, large.rate], bytesPerLike: large.bytesPerLike };
}

async function growLongTail(plan: Plan, rig: Rig): Promise<Growth> {
  const emptyBytes = await redisDataBytes(rig.redis);
  const rates: Rate[] = [];
  let stored = 0;
  for (const likes of sizes(plan)) {
    await seedFeed(rig, stored / LIKES_PER_SUBJECT, likes / LIKES_PER_SUBJECT);
    stored = likes;
    const [sample] = await alternate(plan, FEED_SECONDS, await feedReader(rig, feedPages(likes / LIKES_PER_SUBJECT)));
    rates.push({ name: `Feed over ${likes.toLocaleString("en")} likes`, unit: "pages", ...sample });
  }
  return { rates, bytesPerLike: ((await redisDataBytes(rig.redis)) - emptyBytes) / stored };
}

export const scale: Benchmark = {
  title: "The burst and the feed again, with ten times the likes",
  needs: ["wrk"],
  async run(plan): Promise<Result> {
    const viral = await growViral(plan);
    const tail = await withRig({}, (rig) => growLongTail(plan, rig));
    const rates = [...viral.rates, ...tail.rates];
    const memoryMb = Math.max(...rates.map((rate) => rate.memoryBytes)) / MEGABYTE;
    return {
      rates,
      figures: [
        ratio("Burst rate at ten times the likes", viral.rates[1], viral.rates[0]),
        ratio("Feed rate at ten times the likes", tail.rates[1], tail.rates[0], 0.8),
        { name: "The origin's peak memory", value: memoryMb, unit: "MB", atMost: MOST_MEMORY_MB },
        { name: "Redis per like, viral post", value: viral.bytesPerLike, unit: "bytes", atMost: 80 },
        { name: "Redis per like, long tail", value: tail.bytesPerLike, unit: "bytes" },
      ],
    };
  },
};
