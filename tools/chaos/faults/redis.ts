// What operators do to a running Redis.

import { setTimeout as sleep } from "node:timers/promises";
import { eventually, HOST, type RedisNode } from "../../stack/index.ts";
import { addRedisNode } from "../rig/rig.ts";
import type { Fault, Scene } from "./fault.ts";

const REPEATS = 4;
const REPEAT_MS = 700;
/** Where each of the 16 lanes lives. */
const LANE_SLOTS = Array.from({ length: 16 }, (_, lane) => 512 + 1024 * lane);
const LANES_MOVED = 4;
/** So that a heavy run's many keys move in about as long as other faults last. */
const MOST_STEPS = 30;
/** Small steps keep a slot half moved while requests come. */
const KEYS_PER_STEP = 20;
const STEP_MS = 50;

async function repeatOnPrimaries({ rig }: Scene, name: string, ...args: string[]): Promise<void> {
  for (let round = 0; round < REPEATS; round++) {
    if (round > 0) await sleep(REPEAT_MS);
    await rig.redis.onPrimaries(name, ...args);
  }
}

export const flushScripts: Fault = (scene) => {
  scene.strike();
  return repeatOnPrimaries(scene, "SCRIPT", "FLUSH");
};

export const flushRedis: Fault = (scene) => {
  scene.strike({ outage: true });
  return repeatOnPrimaries(scene, "FLUSHALL");
};

/** Redis evicts all that it may, and then refuses writes. */
export const fillRedis: Fault = async ({ rig, strike, hold }) => {
  const { maxmemory } = await rig.redis.nodes[0].info("memory");
  strike({ outage: true });
  await rig.redis.onPrimaries("CONFIG", "SET", "maxmemory", 1);
  await hold();
  await Promise.all(rig.redis.nodes.map((node) => node.command("CONFIG", "SET", "maxmemory", maxmemory)));
};

const idOf = (node: RedisNode): Promise<string> => node.command("CLUSTER", "MYID");

async function moveSlot(slot: number, primaries: RedisNode[], target: RedisNode): Promise<void> {
  const ranges = await primaries[0].command<[number, number, [unknown, number]][]>("CLUSTER", "SLOTS");
  const [, , [, port]] = ranges.find(([first, last]) => first <= slot && slot <= last)!;
  const source = primaries.find((node) => node.port === port)!;
  const [sourceId, targetId] = await Promise.all([idOf(source), idOf(target)]);
  await eventually(() => target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", sourceId));
  await eventually(() => source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", targetId));
  const held = await source.command<number>("CLUSTER", "COUNTKEYSINSLOT", slot);
  const keysPerStep = Math.max(KEYS_PER_STEP, Math.ceil(held / MOST_STEPS));
  for (; ; await sleep(STEP_MS)) {
    const keys = await source.command<string[]>("CLUSTER", "GETKEYSINSLOT", slot, keysPerStep);
    if (keys.length === 0) break;
    await source.command("MIGRATE", HOST, target.port, "", 0, 10_000, "KEYS", ...keys);
  }
  for (const node of [target, source]) await node.command("CLUSTER", "SETSLOT", slot, "NODE", targetId);
}

/** Adds a primary with a replica, and moves lanes to it key by key, as `redis-cli --cluster reshard` does. */
export const moveSlots: Fault = async ({ rig, dice, strike }) => {
  const primaries = await rig.redis.primaries();
  const [primary, replica] = [await addRedisNode(rig), await addRedisNode(rig)];
  for (const added of [primary, replica]) {
    const others = rig.redis.nodes.slice(0, rig.redis.nodes.indexOf(added));
    for (const other of others) await added.command("CLUSTER", "MEET", HOST, other.port, `${other.busPort}`);
  }
  await eventually(async () => replica.command("CLUSTER", "REPLICATE", await idOf(primary)));
  await eventually(async () => (await primary.command<string>("CLUSTER", "INFO")).includes("cluster_state:ok"));
  // Redis refuses a script whose keys are on both sides, so a lane is out of reach while it moves.
  strike({ outage: true });
  for (const slot of dice.shuffle(LANE_SLOTS).slice(0, LANES_MOVED)) await moveSlot(slot, primaries, primary);
};
