import { FEED_SECONDS, feedPages, feedReader, type FeedSample, seedFeed } from "../load/feed.ts";
import { alternate, type Benchmark, type Plan, type Rate, ratio } from "../method.ts";
import { createPeerTables, feedQueries } from "../peers/mysql.ts";
import { type Rig, withRig, type Workload } from "../rig.ts";

const subjectCount = (plan: Plan): number => (plan.quick ? 10_000 : 100_000);

export const feedReads: Workload<FeedSample> = {
  unit: "pages",
  seconds: FEED_SECONDS,
  async prepare(rig, plan) {
    await seedFeed(rig, subjectCount(plan));
    return feedReader(rig, feedPages(subjectCount(plan)));
  },
};

export async function feedAndPeer(plan: Plan, rig: Rig): Promise<[Rate & FeedSample, Rate]> {
  await createPeerTables(rig);
  const direct = await feedQueries(rig, subjectCount(plan), feedPages(subjectCount(plan)));
  const [ours, peer] = await alternate(plan, FEED_SECONDS, await feedReads.prepare(rig, plan), direct);
  return [
    { name: "Seawall", unit: "pages", ...ours },
    { name: "Two queries on MySQL", unit: "pages", ...peer },
  ];
}

export const feed: Benchmark = {
  title: "Feed pages of 30 long-tail subjects, with counts and own likes",
  needs: ["wrk"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const [ours, peer] = await feedAndPeer(plan, rig);
      return {
        rates: [ours, peer],
        figures: [
          ratio("Feed pages against MySQL", ours, peer, 4),
          { name: "MySQL queries for feed pages", value: ours.mysqlQueries, unit: "", atMost: 0 },
        ],
      };
    }),
};
