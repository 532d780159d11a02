import { buildWorker, Client, eventuallyEqual, fresh } from "../../stack/index.ts";
import { sendSignedLikes, signedLikeLoad } from "../load/likes.ts";
import { type Target, wrk } from "../load/wrk.ts";
import { alternate, type Benchmark, ratio, type Side, withGrowth } from "../method.ts";
import { buildEmptyWorker, startWorkerd } from "../peers/workerd.ts";
import { withRig } from "../rig.ts";

const SECONDS = 5;
const CONNECTIONS = 256;
const TOKENS_PER_SECOND = 20_000;

function readCounts(target: Target): Side {
  return (seconds) => wrk(target, { path: "/v1/counts/posts/hot", connections: CONNECTIONS, seconds });
}

export const worker: Benchmark = {
  title: "A cached count and a signed like through the Worker",
  needs: ["wrk"],
  async run(plan) {
    const [edgeBuild, emptyBuild] = [await buildWorker(), await buildEmptyWorker()];
    return withRig({}, async (rig) => {
      const { client, secrets } = rig.site;
      const edge = await startWorkerd(rig, "edge", edgeBuild);
      const empty = await startWorkerd(rig, "empty-worker", emptyBuild);
      (await client.like("hot", fresh())).ok();
      await eventuallyEqual(() => new Client(edge.url, secrets).count("hot"), 1);
      const originCalls = async (): Promise<number[]> => [await client.metric("seawall_edge_like_calls_total")];

      const [counts, emptyCounts, likes, emptyLikes] = await alternate(
        plan,
        SECONDS,
        readCounts(edge),
        readCounts(empty),
        async (seconds) => {
          const [sample, [calls]] = await withGrowth(originCalls, () =>
            sendSignedLikes(rig, edge, seconds, TOKENS_PER_SECOND),
          );
          return { ...sample, likesPerCall: sample.requests / calls };
        },
        (seconds) => wrk(empty, signedLikeLoad(rig, fresh(), seconds, TOKENS_PER_SECOND)),
      );
      return {
        rates: [
          { name: "Seawall, counts", unit: "reads", ...counts },
          { name: "An empty Rust Worker, the same requests", unit: "requests", ...emptyCounts },
          { name: "Seawall, likes", unit: "likes", ...likes },
          { name: "An empty Rust Worker, the same requests", unit: "requests", ...emptyLikes },
        ],
        figures: [
          ratio("Counts against an empty Worker", counts, emptyCounts, 0.9),
          ratio("Likes against an empty Worker", likes, emptyLikes, 0.6),
          { name: "Likes per origin call", value: likes.likesPerCall, unit: "", atLeast: 100 },
        ],
      };
    });
  },
};
