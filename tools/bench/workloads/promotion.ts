import { setTimeout as sleep } from "node:timers/promises";
import { Failure, fresh, type Origin } from "../../stack/index.ts";
import { sampleItem } from "../load/items.ts";
import { type Load, type LoadSample, SLOT, wrk } from "../load/wrk.ts";
import { peakMemoryBytes } from "../memory.ts";
import { alternate, type Benchmark, medians, MEGABYTE, sum } from "../method.ts";
import { withRig } from "../rig.ts";

const SECONDS = 3;
/** The default of `hot.threshold`, in reads a second over all origins. */
const THRESHOLD = 1000;
const POLL_MS = 10;
const GIVE_UP_MS = 10_000;

function distinctKeys(): Load {
  return { path: `/v1/items/posts/${fresh()}${SLOT}`, status: 404, connections: 8 };
}

/** When the origin first lists `id` as hot, by the wall clock. */
async function promotedAtMs(origin: Origin, id: string): Promise<number> {
  for (const deadline = Date.now() + GIVE_UP_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const { keys } = (await origin.client.admin("GET", "/admin/hot")).json<{ keys: { id: string }[] }>();
    if (keys.some((key) => key.id === id)) return Date.now();
  }
  throw new Failure(`${origin.name} did not promote the hot key within ${GIVE_UP_MS} ms`);
}

/** Makes a new key hot amid distinct ones. Its rate is above the threshold from its first read, so timing starts there. */
async function timePromotion(origins: Origin[], seconds: number): Promise<LoadSample & { delayMs: number }> {
  const id = fresh();
  await origins[0].client.putItem(id, sampleItem(0));
  const hot: Load = { path: `/v1/items/posts/${id}`, mark: THRESHOLD / origins.length, connections: 2, seconds };
  const [noise, loads, promotions] = await Promise.all([
    Promise.all(origins.map((origin) => wrk(origin, { ...distinctKeys(), seconds }))),
    Promise.all(origins.map((origin) => wrk(origin, hot))),
    Promise.all(origins.map((origin) => promotedAtMs(origin, id))),
  ]);
  if (loads.some(({ startedMs, markedMs }) => markedMs === 0 || markedMs - startedMs > 1000)) {
    throw new Failure(`the hot key did not get ${THRESHOLD} reads in its first second`);
  }
  const delayMs = Math.max(...promotions) - Math.min(...loads.map((load) => load.startedMs));
  return { ...medians(loads), rate: sum([...noise, ...loads].map((load) => load.rate)), delayMs };
}

/** With no room for cached items, what an origin's memory grows by under distinct keys bounds what its detector takes. */
function detectorBytes(keys: number): Promise<number> {
  return withRig({ config: { cache: { items_mb: 0 } } }, async ({ origin }) => {
    const before = peakMemoryBytes(origin);
    return (await wrk(origin, { ...distinctKeys(), limit: keys })).memoryBytes - before;
  });
}

export const promotion: Benchmark = {
  title: "Promotion of a key on two origins, amid a million distinct keys",
  needs: ["wrk"],
  async run(plan) {
    const growthBytes = await detectorBytes(plan.quick ? 50_000 : 1_000_000);
    const [ours] = await withRig({ origins: 2 }, ({ site: { origins } }) =>
      alternate(plan, SECONDS, (seconds) => timePromotion(origins, Math.max(seconds, 2))),
    );
    return {
      rates: [{ name: "Seawall, the hot key and distinct ones", unit: "reads", ...ours }],
      figures: [
        { name: "From the threshold to promotion", value: ours.delayMs, unit: "ms", atMost: 80 },
        { name: "Memory growth under distinct keys", value: growthBytes / MEGABYTE, unit: "MB", atMost: 16 },
      ],
    };
  },
};
