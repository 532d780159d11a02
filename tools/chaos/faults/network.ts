// Faults between servers that are themselves well.

import { setTimeout as sleep } from "node:timers/promises";
import type { Mishap, Network } from "../../stack/network.ts";
import type { Fault, Scene } from "./fault.ts";

const SKEW_MS = 2000;
/** Past the second delete that follows an item's write, and within a reader's patience. */
const SLOW_LOAD_MS = 1300;
const LOST_SHARE = 0.05;

async function holdWith(scene: Scene, mishaps: [Network, (request: string) => Mishap][]): Promise<void> {
  for (const [network, mishap] of mishaps) network.mishap = mishap;
  await scene.hold();
  for (const [network] of mishaps) network.mishap = undefined;
}

export const cutOrigin: Fault = async ({ rig, dice, strike, hold }) => {
  strike({ outage: true });
  const heal = dice.pick(rig.machines).toRedis.cut();
  await hold();
  heal();
};

/** Writes are applied and their replies lost: Redis's and MySQL's to the origins, and the origins' to the edge. */
export const dropReplies: Fault = (scene) => {
  const losing = (write: string, share: number) => (request: string) =>
    request.includes(write) && scene.dice.chance(share) ? "lost" : undefined;
  scene.strike({ outage: true });
  return holdWith(
    scene,
    scene.rig.machines.flatMap(({ fromEdge, toRedis, toMysql }) => [
      [fromEdge, losing('"clicks":[{', LOST_SHARE)],
      [toRedis, losing("\r\nWAIT\r\n", LOST_SHARE)],
      [toMysql, losing("COMMIT", LOST_SHARE)],
    ]),
  );
};

/** Each item's first load comes back late, by which time the item may have been written and loaded again. */
export const slowLoads: Fault = (scene) => {
  const seen = new Set<string>();
  const slowAtFirst = (request: string): Mishap => {
    if (!request.includes("SELECT id,body FROM items") || seen.has(request)) return undefined;
    seen.add(request);
    return SLOW_LOAD_MS;
  };
  scene.strike();
  return holdWith(
    scene,
    scene.rig.machines.map(({ toMysql }) => [toMysql, slowAtFirst]),
  );
};

/** The clock jumps ahead, then as far behind, and then is right again. */
export const skewClock: Fault = async ({ rig, dice, strike, hold }) => {
  const { clock } = dice.pick(rig.machines);
  strike({ skewMs: SKEW_MS });
  clock.skew(SKEW_MS);
  await sleep(SKEW_MS);
  clock.skew(-SKEW_MS);
  await hold(SKEW_MS);
  clock.skew(0);
};
