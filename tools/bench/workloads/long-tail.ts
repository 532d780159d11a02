import { startSite, whileFrozen } from "../../stack/index.ts";
import { commitZipfLikes } from "../load/long-tail.ts";
import { alternate, type Benchmark, ratio, type Side } from "../method.ts";
import { type Rig, withRig, type Workload } from "../rig.ts";

const SUBJECTS = 100_000;
const SECONDS = 20;
/** Every side gets the same number of likes, since the share that finds its slice loaded grows with it. */
const LIKES_FOR_EACH_SECOND = 10_000;

function likesOver(rig: Rig, subjects: number): Side {
  return (seconds) => commitZipfLikes(rig, subjects, seconds * LIKES_FOR_EACH_SECOND);
}

export const longTailLikes: Workload = {
  unit: "rows",
  seconds: SECONDS,
  prepare: async (rig) => likesOver(rig, SUBJECTS),
};

export const longTail: Benchmark = {
  title: "Likes over 100,000 subjects by Zipf, counted as rows committed to MySQL",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const site = await startSite(rig, { config: { likes: { lanes: 256 } } });
      const wideRig = { ...rig, site, origin: await rig.own(Promise.resolve(site.origins[0])) };
      // An idle origin still polls each of its lanes, which the other site must not pay for.
      const alone =
        (own: Rig, other: Rig, subjects: number): Side =>
        (seconds) =>
          whileFrozen([other.origin], () => likesOver(own, subjects)(seconds));
      const [ours, onePost, wide] = await alternate(
        plan,
        SECONDS,
        alone(rig, wideRig, SUBJECTS),
        alone(rig, wideRig, 1),
        alone(wideRig, rig, SUBJECTS),
      );
      return {
        rates: [
          { name: "Seawall, the long tail", unit: "rows", ...ours },
          { name: "Seawall, one post", unit: "rows", ...onePost },
          { name: "Seawall, the long tail with 256 lanes", unit: "rows", ...wide },
        ],
        figures: [
          ratio("The long tail against one post", ours, onePost, 0.3),
          ratio("256 lanes against 16", wide, ours, 0.6),
        ],
      };
    }),
};
