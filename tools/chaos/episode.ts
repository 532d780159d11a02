// A fault, from its start until the system has recovered.

import { setTimeout as sleep } from "node:timers/promises";
import { eventually, type Origin } from "../stack/index.ts";
import type { Scene } from "./faults/fault.ts";
import { FAULTS } from "./faults/index.ts";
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
/** Under a heavy long tail, roll-ups use the time by which a list may trail. */
const LIST_LAG_MS = 2000;

async function hasCaughtUp({ client }: Origin, isHeavy: boolean): Promise<boolean> {
  const { lanes_down, oldest_ms, set_aside, kafka } = await client.status();
  const normalMs = NORMAL_BACKLOG_MS + (kafka ? KAFKA_UNCERTAINTY_MS : 0) + (isHeavy ? LIST_LAG_MS : 0);
  return lanes_down === 0 && set_aside === 0 && oldest_ms !== null && oldest_ms < normalMs;
}

/** When the origins had every tier back and no backlog, and the last failed or stale reply had been given. */
async function recovery(origins: readonly Origin[], recorder: Recorder, isHeavy: boolean): Promise<number> {
  let caughtUp = Infinity;
  const isNormal = async (): Promise<number | false> => {
    const all = (await Promise.all(origins.map((origin) => hasCaughtUp(origin, isHeavy)))).every(Boolean);
    caughtUp = all ? Math.min(caughtUp, recorder.now()) : Infinity;
    const troubled = recorder.requests.findLast((request) => !isServed(request) || isStale(request));
    const since = Math.max(caughtUp, troubled?.end ?? 0);
    return recorder.now() - since >= CALM_MS && since;
  };
  return (await eventually(isNormal, RECOVERY_LIMIT_MS).catch(() => Infinity)) as number;
}

type Setting = Omit<Scene, "strike" | "hold">;

async function inflict(name: string, setting: Setting, recorder: Recorder): Promise<Omit<Episode, "recovered">> {
  let struck: Allowances & { start: number } = { start: NaN };
  await FAULTS[name]({
    ...setting,
    strike(allowances) {
      struck = { ...allowances, start: recorder.now() };
      recorder.absent = allowances?.absent;
    },
    hold: (extraMs = 0) => sleep(Math.max(0, struck.start + HOLD_MS + extraMs - recorder.now())),
  });
  recorder.absent = undefined;
  return { fault: name, ...struck, end: recorder.now() };
}

/** Plays faults one after the other, and only then lets the origins recover. */
export async function playEpisodes(
  names: string[],
  setting: Setting,
  recorder: Recorder,
  isHeavy: boolean,
): Promise<Episode[]> {
  const { site, redis } = setting.rig;
  const played = [];
  for (const name of names) {
    // A primary that dies before its replica is back in sync may lose likes, so each fault waits for that.
    await redis.healthy();
    played.push(await inflict(name, setting, recorder));
  }
  const recovered = await recovery(site.origins, recorder, isHeavy);
  return played.map((episode) => ({ ...episode, recovered }));
}
