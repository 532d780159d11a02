import { FEED_SECONDS, feedPages, feedReader, LIKES_PER_SUBJECT, seedFeed } from "../load/feed.ts";
import { BURST_SECONDS, ViralPost } from "../load/likes.ts";
import { redisDataBytes } from "../memory.ts";
import { alternate, type Benchmark, MEGABYTE, type Plan, type Rate, ratio, type Result, type Side } from "../method.ts";
import { type Rig, withRig } from "../rig.ts";

const MOST_MEMORY_MB = 256;

interface Workload {
  name: string;
  unit: string;
  seconds: number;
  /** Stores about so many likes. Returns how many, and a step that gets ready to measure. */
  fill(rig: Rig, likes: number): Promise<{ stored: number; ready: () => Promise<Side> }>;
}

interface Growth {
  small: Rate;
  large: Rate;
  bytesPerLike: number;
}

const viralPost: Workload = {
  name: "Burst on a post with",
  unit: "likes",
  seconds: BURST_SECONDS,
  async fill(rig, likes) {
    const post = new ViralPost(rig);
    await post.sustain(Infinity, likes);
    return { stored: post.likes, ready: async () => (seconds) => post.checkedBurst(seconds) };
  },
};

const longTail: Workload = {
  name: "Feed over",
  unit: "pages",
  seconds: FEED_SECONDS,
  async fill(rig, likes) {
    await seedFeed(rig, likes / LIKES_PER_SUBJECT);
    // Warmed last, since a total stays in Redis for ten minutes.
    return { stored: likes, ready: () => feedReader(rig, feedPages(likes / LIKES_PER_SUBJECT)) };
  },
};

/** Each size has servers of its own, so that the two can be measured in turn. */
async function grow(plan: Plan, { name, unit, seconds, fill }: Workload): Promise<Growth> {
  const [few, many] = plan.quick ? [20_000, 200_000] : [1_000_000, 10_000_000];
  return withRig({}, async (largeRig) => {
    const emptyBytes = await redisDataBytes(largeRig.redis);
    const large = await fill(largeRig, many);
    const bytesPerLike = ((await redisDataBytes(largeRig.redis)) - emptyBytes) / large.stored;
    return withRig({}, async (smallRig) => {
      const small = await fill(smallRig, few);
      const [ofLarge, ofSmall] = await alternate(plan, seconds, await large.ready(), await small.ready());
      return {
        small: { name: `${name} ${few.toLocaleString("en")} likes`, unit, ...ofSmall },
        large: { name: `${name} ${many.toLocaleString("en")} likes`, unit, ...ofLarge },
        bytesPerLike,
      };
    });
  });
}

export const scale: Benchmark = {
  title: "The burst and the feed again, with ten times the likes",
  needs: ["wrk"],
  async run(plan): Promise<Result> {
    const [viral, tail] = [await grow(plan, viralPost), await grow(plan, longTail)];
    const rates = [viral.small, viral.large, tail.small, tail.large];
    const memoryMb = Math.max(...rates.map((rate) => rate.memoryBytes)) / MEGABYTE;
    return {
      rates,
      figures: [
        ratio("Burst rate at ten times the likes", viral.large, viral.small),
        ratio("Feed rate at ten times the likes", tail.large, tail.small, 0.8),
        { name: "The origin's peak memory", value: memoryMb, unit: "MB", atMost: MOST_MEMORY_MB },
        { name: "Redis per like, viral post", value: viral.bytesPerLike, unit: "bytes", atMost: 65 },
        { name: "Redis per like, long tail", value: tail.bytesPerLike, unit: "bytes" },
      ],
    };
  },
};
