import { sendSignedLikes } from "../load/likes.ts";
import { alternate, type Benchmark, type Plan, type Rate, ratio } from "../method.ts";
import { webdisIncrement } from "../peers/redis.ts";
import { type Rig, withRig, type Workload } from "../rig.ts";

const SECONDS = 5;
const CONNECTIONS = 256;
const TOKENS_PER_SECOND = 60_000;

export const singleLikes: Workload = {
  unit: "likes",
  seconds: SECONDS,
  prepare: async (rig) => (seconds) => sendSignedLikes(rig, rig.origin, seconds, TOKENS_PER_SECOND),
};

export async function signedLikesAndPeer(plan: Plan, rig: Rig): Promise<[Rate, Rate]> {
  const [ours, peer] = await alternate(
    plan,
    SECONDS,
    await singleLikes.prepare(rig, plan),
    await webdisIncrement(rig, CONNECTIONS),
  );
  return [
    { name: "Seawall", unit: "likes", ...ours },
    { name: "webdis INCR", unit: "requests", ...peer },
  ];
}

export const signedLikes: Benchmark = {
  title: "One signed like per request to the origin",
  needs: ["wrk", "webdis"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const [ours, peer] = await signedLikesAndPeer(plan, rig);
      return { rates: [ours, peer], figures: [ratio("Signed likes against webdis", ours, peer, 0.55)] };
    }),
};
