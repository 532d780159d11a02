// One fault, from its start until the system has recovered.

import { setTimeout as sleep } from "node:timers/promises";
import { eventually, type Origin } from "../stack/index.ts";
import type { Fault, Scene } from "./faults/fault.ts";
import { type Allowances, type Episode, isServed, isStale } from "./history.ts";
import type { Recorder } from "./recorder.ts";

const HOLD_MS = 4500;
const RECOVERY_LIMIT_MS = 60_000;
/** Service is normal once no reply has failed or been stale for this long. */
const CALM_MS = 1000;
/** Under traffic the backlog is never empty, but nothing in it is older than this. */
const NORMAL_BACKLOG_MS = 1000;
/** The age of what waits in Kafka is known only to within two looks at the group's offsets. */
const KAFKA_UNCERTAINTY_MS = 1000;

async function hasCaughtUp({ client }: Origin): Promise<boolean> {
  const { lanes_down, oldest_ms, kafka } = await client.status();
  return lanes_down === 0 && oldest_ms !== null && oldest_ms < NORMAL_BACKLOG_MS + (kafka ? KAFKA_UNCERTAINTY_MS : 0);
}

/** When the origins had every tier back and no backlog, and the last failed or stale reply had been given. */
async function recovery(origins: readonly Origin[], recorder: Recorder): Promise<number> {
  let caughtUp = Infinity;
  const isNormal = async (): Promise<number | false> => {
    const all = (await Promise.all(origins.map(hasCaughtUp))).every(Boolean);
    caughtUp = all ? Math.min(caughtUp, recorder.now()) : Infinity;
    const troubled = recorder.requests.findLast((request) => !isServed(request) || isStale(request));
    const since = Math.max(caughtUp, troubled?.end ?? 0);
    return recorder.now() - since >= CALM_MS && since;
  };
  return (await eventually(isNormal, RECOVERY_LIMIT_MS).catch(() => Infinity)) as number;
}

export async function playEpisode(
  name: string,
  fault: Fault,
  setting: Omit<Scene, "strike" | "hold">,
  recorder: Recorder,
): Promise<Episode> {
  let struck: Allowances & { start: number } = { start: NaN };
  await fault({
    ...setting,
    strike(allowances) {
      struck = { ...allowances, start: recorder.now() };
      recorder.absent = allowances?.absent;
    },
    hold: (extraMs = 0) => sleep(Math.max(0, struck.start + HOLD_MS + extraMs - recorder.now())),
  });
  recorder.absent = undefined;
  const end = recorder.now();
  const { site, redis } = setting.rig;
  // The promises are for one fault at a time, so the next must find every replica in sync.
  const [recovered] = await Promise.all([recovery(site.origins, recorder), redis.healthy()]);
  return { fault: name, ...struck, end, recovered };
}
