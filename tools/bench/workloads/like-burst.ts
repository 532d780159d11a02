import { BURST_SECONDS, ViralPost } from "../load/likes.ts";
import { alternate, type Benchmark, ratio } from "../method.ts";
import { scriptPerLike } from "../peers/redis.ts";
import { withRig, type Workload } from "../rig.ts";

export const bursts: Workload = {
  unit: "likes",
  seconds: BURST_SECONDS,
  prepare: async (rig) => async (seconds) => {
    const post = new ViralPost(rig);
    const sample = await post.burst(seconds);
    await post.check();
    return sample;
  },
};

export const likeBurst: Benchmark = {
  title: "A burst of likes on one post, in batches, replicated",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const [ours, peer] = await alternate(
        plan,
        BURST_SECONDS,
        await bursts.prepare(rig, plan),
        await scriptPerLike(rig),
      );
      return {
        rates: [
          { name: "Seawall, 256 a request", unit: "likes", ...ours },
          { name: "A script call per like on one Redis", unit: "likes", ...peer },
        ],
        figures: [ratio("Burst against a script call per like", ours, peer, 2)],
      };
    }),
};
