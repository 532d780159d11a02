import { FEED_SECONDS, feedPages, feedReader, seedFeed } from "../load/feed.ts";
import { alternate, type Benchmark, ratio } from "../method.ts";
import { createPeerTables, feedQueries } from "../peers/mysql.ts";
import { withRig } from "../rig.ts";

export const feed: Benchmark = {
  title: "Feed pages of 30 long-tail subjects, with counts and own likes",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const subjectCount = plan.quick ? 10_000 : 100_000;
      const pages = feedPages(subjectCount);
      await createPeerTables(rig);
      const direct = await feedQueries(rig, subjectCount, pages);
      await seedFeed(rig, subjectCount);
      const [ours, peer] = await alternate(plan, FEED_SECONDS, await feedReader(rig, pages), direct);
      return {
        rates: [
          { name: "Seawall", unit: "pages", ...ours },
          { name: "Two queries on MySQL", unit: "pages", ...peer },
        ],
        figures: [
          ratio("Feed pages against MySQL", ours, peer, 2),
          { name: "MySQL queries for feed pages", value: ours.mysqlQueries, unit: "", atMost: 0 },
        ],
      };
    }),
};
