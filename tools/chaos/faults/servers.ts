// Servers that die or freeze.

import { globSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, followerOf, type Process, type RedisNode, whileFrozen } from "../../stack/index.ts";
import { VitessServer } from "../../stack/vitess.ts";
import type { Allowances } from "../history.ts";
import { processesOf, programsOf, storesOf } from "../rig/rig.ts";
import type { Fault, Scene } from "./fault.ts";

/** How long `appendfsync everysec` leaves a write in memory. */
const UNSYNCED_MS = 1000;
const REPLICA_LAG_MS = 1500;
/** For the end of that time MySQL is silent, though too briefly to count as down. So the relay cannot save the likes. */
const RELAY_LAG_MS = 600;
/** So that a freeze outlasts the longest that the edge may take. */
const EDGE_EXTRA_MS = 2000;
/** The group's session timeout, and two heartbeats. */
const REBALANCE_MS = 8000;

interface Victims {
  processes: Process[];
  allowances: Allowances;
  /** What must have happened before they come back. */
  meanwhile?: () => Promise<unknown>;
}

type Target = (scene: Scene) => Promise<Victims>;

const killAll = (processes: Process[]): Promise<unknown> => Promise.all(processes.map((process) => process.kill()));
const startAll = (processes: Process[]): Promise<unknown> => Promise.all(processes.map((process) => process.start()));
const promotionOf = (replica: RedisNode): Promise<unknown> =>
  eventually(async () => (await replica.info("replication")).role === "master");

export function kill(target: Target, more: Allowances = {}): Fault {
  return async (scene) => {
    const { processes, allowances, meanwhile } = await target(scene);
    scene.strike({ ...allowances, ...more });
    await killAll(processes);
    await Promise.all([scene.hold(), meanwhile?.()]);
    await startAll(processes);
  };
}

export function freeze(target: Target): Fault {
  return async (scene) => {
    const { processes, allowances, meanwhile } = await target(scene);
    scene.strike(allowances);
    await whileFrozen(processes, () => Promise.all([scene.hold(allowances.absent && EDGE_EXTRA_MS), meanwhile?.()]));
  };
}

/** The first, since the edge sends it everything. */
export const anOrigin: Target = async ({ rig }) => {
  const [{ origin, door }] = rig.machines;
  return { processes: [origin], allowances: { absent: door } };
};

export const theFollower: Target = async ({ rig }) => {
  const { origin, door } = rig.machines.find((machine) => machine.origin === followerOf(rig.site))!;
  return { processes: [origin], allowances: { absent: door } };
};

async function pickShard({ rig, dice }: Scene): Promise<[primary: RedisNode, replica: RedisNode]> {
  const primary = dice.pick(await rig.redis.primaries());
  return [primary, (await rig.redis.replicas(primary))[0]];
}

/** It stays away until the failover. Back any sooner, it would overwrite its replica with what its disk has. */
export const aPrimary: Target = async (scene) => {
  const [primary, replica] = await pickShard(scene);
  return { processes: [primary], allowances: { outage: true }, meanwhile: () => promotionOf(replica) };
};

export const aReplica: Target = async (scene) => ({ processes: [(await pickShard(scene))[1]], allowances: {} });

export const allOfRedis: Target = async ({ rig }) => ({ processes: rig.redis.nodes, allowances: { outage: true } });

/** Of Vitess, either the gateway and its tablets or the MySQL behind them. */
export const mysql: Target = async ({ rig, ack, dice }) => ({
  processes: [rig.mysql instanceof VitessServer ? dice.pick([rig.mysql, rig.mysql.backend]) : rig.mysql],
  allowances: { outage: true, refusals: ack === "database" },
});

export const kafka: Target = async ({ rig }) => ({ processes: [rig.kafka!], allowances: {} });

/** It stays away until the group has given its partitions to the others. */
export const aConsumer: Target = async ({ rig }) => ({
  processes: [rig.consumer!],
  allowances: {},
  meanwhile: () => sleep(REBALANCE_MS),
});

/** The replica stops applying what it is sent, and drops that when its primary dies. */
export const lagAndKillPrimary: Fault = async (scene) => {
  const [primary, replica] = await pickShard(scene);
  scene.strike({ outage: true });
  await replica.command("CLIENT", "PAUSE", 60_000, "WRITE");
  await sleep(REPLICA_LAG_MS - RELAY_LAG_MS);
  const heals = scene.rig.machines.map(({ toMysql }) => toMysql.cut());
  await sleep(RELAY_LAG_MS);
  await primary.kill();
  for (const heal of heals) heal();
  await eventually(async () => (await replica.info("replication")).master_link_status !== "up");
  await replica.command("CLIENT", "UNPAUSE");
  await Promise.all([scene.hold(), promotionOf(replica)]);
  await primary.start();
};

/** A power cut. A killed process leaves its writes with the kernel, so the ends of Redis's logs are cut off by hand. */
export const killEverything: Fault = async ({ rig, ack, strike }) => {
  const logs = globSync(join(rig.place.folder, "redis/*/appendonlydir/*.incr.aof"));
  const synced = logs.map((file) => ({ file, size: statSync(file).size }));
  await sleep(UNSYNCED_MS);
  strike({ outage: true, refusals: true, losesUnsynced: ack === "replica" });
  await killAll(processesOf(rig));
  for (const { file, size } of synced) truncateSync(file, size);
  await startAll(storesOf(rig));
  await startAll(programsOf(rig));
};
