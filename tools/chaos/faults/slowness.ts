// Stores that are neither dead nor well.

import { setTimeout as sleep } from "node:timers/promises";
import type { Network } from "../../stack/network.ts";
import type { Machine } from "../rig/rig.ts";
import { VIRAL } from "../workload.ts";
import type { Fault } from "./fault.ts";

export type Store = keyof Pick<Machine, "toRedis" | "toMysql">;

/** From a delay that no time limit notices to one that a call of several round trips does not survive. */
const DELAYS_MS = [20, 80, 250, 600];
/** Some are shorter than a store's time limit, and some longer. */
const FLAPS_MS = [150, 400, 900, 1400];
const FLAPS = 4;
/** Long enough for the subject to be set aside. */
const LOCK_EXTRA_MS = 6000;

/** Every reply of the store comes late. */
export function slow(store: Store): Fault {
  return async ({ rig, ack, dice, strike, hold }) => {
    const [delayMs, networks] = [dice.pick(DELAYS_MS), rig.machines.map((machine) => machine[store])];
    strike({ outage: true, refusals: store === "toMysql" && ack === "database" });
    for (const network of networks) network.mishap = () => delayMs;
    await hold();
    for (const network of networks) network.mishap = undefined;
  };
}

async function cutFor(networks: Network[], timeMs: number): Promise<void> {
  const heals = networks.map((network) => network.cut());
  await sleep(timeMs);
  for (const heal of heals) heal();
}

/** The store falls silent and answers again, several times over. */
export function flap(store: Store): Fault {
  return async ({ rig, ack, dice, strike }) => {
    const networks = rig.machines.map((machine) => machine[store]);
    strike({ outage: true, refusals: store === "toMysql" && ack === "database" });
    for (let round = 0; round < FLAPS; round++) {
      if (round > 0) await sleep(dice.pick(FLAPS_MS));
      await cutFor(networks, dice.pick(FLAPS_MS));
    }
  };
}

/** Another client of MySQL holds the viral post's tallies. */
export const lockRow: Fault = async ({ rig, ack, strike, hold }) => {
  const connection = await rig.mysql.connect(rig.site.name);
  strike({ outage: true, refusals: ack === "database" });
  await connection.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN");
  await connection.query("SELECT 1 FROM lane_counts WHERE ns = 'posts' AND id = ? AND lane = 0 FOR UPDATE", [VIRAL]);
  await hold(LOCK_EXTRA_MS);
  await connection.end();
};
