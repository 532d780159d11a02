import { ViralPost } from "../load/likes.ts";
import { alternate, type Benchmark, ratio } from "../method.ts";
import { bulkUpserts, createPeerTables, transactionPerLike } from "../peers/mysql.ts";
import { withRig, type Workload } from "../rig.ts";

const SECONDS = 60;

export const sustainedLikes: Workload = {
  unit: "rows",
  seconds: SECONDS,
  prepare: async (rig) => async (seconds) => {
    const post = new ViralPost(rig);
    const sample = await post.sustain(seconds);
    await post.check();
    return sample;
  },
};

export const committedLikes: Benchmark = {
  title: "Sustained likes on one post, counted as rows committed to MySQL",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      await createPeerTables(rig);
      const [ours, bulk, single] = await alternate(
        plan,
        SECONDS,
        await sustainedLikes.prepare(rig, plan),
        bulkUpserts(rig),
        transactionPerLike(rig),
      );
      return {
        rates: [
          { name: "Seawall, 256 a request", unit: "rows", ...ours },
          { name: "Bulk upserts of 2,000 rows", unit: "rows", ...bulk },
          { name: "A transaction per like", unit: "rows", ...single },
        ],
        figures: [
          ratio("Commits against bulk upserts", ours, bulk, 0.6),
          ratio("Commits against a transaction per like", ours, single, 30),
        ],
      };
    }),
};
