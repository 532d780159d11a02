import { sendSignedLikes } from "../load/likes.ts";
import { alternate, type Benchmark, ratio } from "../method.ts";
import { webdisIncrement } from "../peers/redis.ts";
import { withRig } from "../rig.ts";

const SECONDS = 5;
const CONNECTIONS = 256;
const TOKENS_PER_SECOND = 60_000;

export const signedLikes: Benchmark = {
  title: "One signed like per request to the origin",
  needs: ["wrk", "webdis"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const [ours, peer] = await alternate(
        plan,
        SECONDS,
        (seconds) => sendSignedLikes(rig, rig.origin, seconds, TOKENS_PER_SECOND),
        await webdisIncrement(rig, CONNECTIONS),
      );
      return {
        rates: [
          { name: "Seawall", unit: "likes", ...ours },
          { name: "webdis INCR", unit: "requests", ...peer },
        ],
        figures: [ratio("Signed likes against webdis", ours, peer, 0.5)],
      };
    }),
};
