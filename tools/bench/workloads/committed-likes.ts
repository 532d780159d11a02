import { startSite } from "../../stack/index.ts";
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
          ratio("Commits against bulk upserts", ours, bulk, 0.9),
          ratio("Commits against a transaction per like", ours, single, 30),
        ],
      };
    }),
};

export const commitsWithFeed: Benchmark = {
  title: "B3 with the change feed on, against B3 with it off",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const site = await startSite(rig, { config: { changes: {} } });
      const logging = { ...rig, site, origin: await rig.own(Promise.resolve(site.origins[0])) };
      const sides = await Promise.all([logging, rig].map((each) => sustainedLikes.prepare(each, plan)));
      const [on, off] = await alternate(plan, SECONDS / 4, sides[0], sides[1]);
      const [{ bytes }] = await site.sql<{ bytes: number }>(
        "SELECT SUM(LENGTH(records)) / SUM(size) AS bytes FROM changes",
      );
      return {
        rates: [
          { name: "Seawall, the feed on", unit: "rows", ...on },
          { name: "Seawall, the feed off", unit: "rows", ...off },
        ],
        figures: [
          ratio("Commits with the feed against without", on, off, 0.85),
          { name: "A like in the log", value: bytes, unit: "bytes" },
        ],
      };
    }),
};
