// Sources that are followed in the binary log.

import type { Config } from "./config.ts";
import type { Origin } from "./origin.ts";
import type { Site } from "./site.ts";
import { eventually } from "./wait.ts";

/** The lag of a follower that keeps up. */
const USUAL_LAG_MS = 700;

/** Namespaces in which the sample table is watched. */
export const WATCHED_SHOP: Config = { goods: { source: { watch: [{ table: "shop.goods", id: "id" }] } } };

/** Waits until every running origin sees every watched namespace followed past the time of this call. */
export async function untilFollowed(site: Site): Promise<void> {
  const calledMs = performance.now();
  for (const { client } of site.origins.filter((origin) => origin.running)) {
    await eventually(async () => {
      const mostMs = Math.min(USUAL_LAG_MS, performance.now() - calledMs);
      const watches = Object.values((await client.status()).sources).flatMap(({ watch }) => watch ?? []);
      return watches.every(({ lag_ms: lagMs }) => lagMs !== null && lagMs < mostMs);
    });
  }
}

/** The origin that last began to follow. */
export function followerOf(site: Site): Origin {
  const beganAt = (origin: Origin): string => {
    const line = origin
      .log()
      .match(/^.*"following the binary log".*$/gm)
      ?.at(-1);
    return line ? JSON.parse(line).timestamp : "";
  };
  return site.origins.reduce((latest, origin) => (beganAt(origin) > beganAt(latest) ? origin : latest));
}
