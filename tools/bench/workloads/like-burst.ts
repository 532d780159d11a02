import { BURST_SECONDS, ViralPost } from "../load/likes.ts";
import { alternate, type Benchmark, ratio, type Side } from "../method.ts";
import { scriptPerLike } from "../peers/redis.ts";
import { withRig, type Workload } from "../rig.ts";

const LARGE_POST_LIKES = 1_000_000;

export const bursts: Workload = {
  unit: "likes",
  seconds: BURST_SECONDS,
  prepare: async (rig) => (seconds) => new ViralPost(rig).checkedBurst(seconds),
};

export const likeBurst: Benchmark = {
  title: "A burst of likes on one post, in batches, replicated",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const large = new ViralPost(rig);
      await large.sustain(Infinity, LARGE_POST_LIKES);
      const onLarge: Side = (seconds) => large.checkedBurst(seconds);
      const [ours, peer, ofLarge] = await alternate(
        plan,
        BURST_SECONDS,
        await bursts.prepare(rig, plan),
        await scriptPerLike(rig),
        onLarge,
      );
      return {
        rates: [
          { name: "Seawall, 256 a request", unit: "likes", ...ours },
          { name: "A script call per like on one Redis", unit: "likes", ...peer },
          { name: "Seawall, on a post with 1M likes", unit: "likes", ...ofLarge },
        ],
        figures: [
          ratio("Burst against a script call per like", ours, peer, 4.5),
          ratio("A post with 1M likes against a new one", ofLarge, ours, 0.8),
        ],
      };
    }),
};
