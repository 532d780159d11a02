import { ok, strictEqual } from "node:assert";
import { call } from "../../stack/index.ts";
import { sampleItem } from "../load/items.ts";
import { wrk } from "../load/wrk.ts";
import { alternate, type Benchmark, ratio, withGrowth } from "../method.ts";
import { startNginx } from "../peers/nginx.ts";
import { withRig, type Workload } from "../rig.ts";

const SECONDS = 5;
const PATH = "/v1/items/posts/hot";
const ITEM = sampleItem(0);

export const hotReads: Workload = {
  unit: "reads",
  seconds: SECONDS,
  async prepare({ origin }) {
    await origin.client.putItem("hot", ITEM);
    strictEqual((await call("GET", origin.url + PATH)).text, ITEM);
    return (seconds) => wrk(origin, { path: PATH, seconds });
  },
};

export const hotRead: Benchmark = {
  title: "One hot 1 KB item from the origin",
  needs: ["wrk", "nginx"],
  run: (plan) =>
    withRig({}, async (rig) => {
      const { origin } = rig;
      const read = await hotReads.prepare(rig, plan);
      const nginx = await startNginx(rig);
      strictEqual((await call("GET", nginx.url + PATH)).text, ITEM);
      const originReads = async (): Promise<number[]> => [await origin.client.metric("seawall_reads_total")];

      const [ours, peer] = await alternate(plan, SECONDS, read, async (seconds) => {
        const [sample, [misses]] = await withGrowth(originReads, () => wrk(nginx, { path: PATH, seconds }));
        ok(misses < sample.requests / 1000, `nginx passed ${misses} reads on to the origin`);
        return sample;
      });
      return {
        rates: [
          { name: "Seawall", unit: "reads", ...ours },
          { name: "nginx proxy_cache", unit: "reads", ...peer },
        ],
        figures: [ratio("Hot read against nginx", ours, peer, 1.25)],
      };
    }),
};
