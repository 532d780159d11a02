import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { RedisEngine } from "./engines.ts";
import { type Place, scratchPlace } from "./place.ts";
import { HOST } from "./ports.ts";
import { stopAll } from "./process.ts";
import { type RedisArgument, type RedisNode, startRedisNode } from "./redis-node.ts";
import { eventually, together } from "./wait.ts";

const PRIMARY_COUNT = 3;
const SLOT_COUNT = 16_384;
const HEALTHY_MS = 60_000;

export type RedisMode = "cluster" | "single";

/** A Redis Cluster of three primaries and three replicas, or one Redis. */
export class Redis {
  readonly mode: RedisMode;
  readonly nodes: RedisNode[];

  constructor(mode: RedisMode, nodes: RedisNode[]) {
    this.mode = mode;
    this.nodes = nodes;
  }

  get urls(): string[] {
    return this.nodes.map((node) => node.url);
  }

  /** The running nodes that are primaries now. None may be frozen. */
  primaries(): Promise<RedisNode[]> {
    return this.#withRole("master");
  }

  /** The running nodes that are replicas now: all, or those of one primary. None may be frozen. */
  replicas(primary?: RedisNode): Promise<RedisNode[]> {
    return this.#withRole("slave", primary);
  }

  async #withRole(role: string, primary?: RedisNode): Promise<RedisNode[]> {
    const running = this.nodes.filter((node) => node.running);
    const infos = await Promise.all(running.map((node) => node.info("replication")));
    return running.filter(
      (_, index) => infos[index].role === role && (!primary || infos[index].master_port === `${primary.port}`),
    );
  }

  /** Runs a command on the primary that holds its key. */
  async command<T = unknown>(name: string, ...args: RedisArgument[]): Promise<T> {
    const [first] = await this.primaries();
    return first.command<T>(name, ...args).catch((error: Error) => {
      const port = /^MOVED \d+ .*:(\d+)$/.exec(error.message)?.[1];
      const owner = this.nodes.find((node) => `${node.port}` === port);
      if (!owner) throw error;
      return owner.command<T>(name, ...args);
    });
  }

  /** Runs a command, such as FLUSHALL or SCRIPT FLUSH, on every primary. */
  async onPrimaries<T = unknown>(name: string, ...args: RedisArgument[]): Promise<T[]> {
    return Promise.all((await this.primaries()).map((node) => node.command<T>(name, ...args)));
  }

  async keys(pattern: string): Promise<string[]> {
    return (await this.onPrimaries<string[]>("KEYS", pattern)).flat().toSorted();
  }

  /** Waits until every node sees every slot served, by a primary whose replica is in sync. */
  async healthy(): Promise<void> {
    if (this.mode === "single") return;
    await eventually(() => Promise.all(this.nodes.map(checkClusterNode)), HEALTHY_MS);
  }

  stop(): Promise<void> {
    return stopAll(this.nodes);
  }
}

async function checkClusterNode(node: RedisNode): Promise<void> {
  const state = await node.command<string>("CLUSTER", "INFO");
  if (!state.includes("cluster_state:ok") || !state.includes(`cluster_slots_ok:${SLOT_COUNT}`)) {
    throw new Error(`${node.name} does not see every slot served`);
  }
  const ranges = await node.command<unknown[][]>("CLUSTER", "SLOTS");
  // A range is its first slot, its last slot, its primary, and then its replicas.
  if (ranges.some((range) => range.length < 4)) throw new Error(`${node.name} sees a primary with no replica`);
  const { role, slave0, master_link_status } = await node.info("replication");
  const inSync = role === "master" ? slave0?.includes("state=online") : master_link_status === "up";
  if (!inSync) throw new Error(`${node.name} is not in sync`);
}

async function formCluster(nodes: RedisNode[]): Promise<void> {
  const boundary = (index: number): number => Math.round((index * SLOT_COUNT) / PRIMARY_COUNT);
  await together(nodes.length, (index) => nodes[index].command("CLUSTER", "SET-CONFIG-EPOCH", index + 1));
  await together(PRIMARY_COUNT, (index) =>
    nodes[index].command("CLUSTER", "ADDSLOTSRANGE", boundary(index), boundary(index + 1) - 1),
  );
  // Introducing every pair is quicker than waiting for gossip.
  for (const [index, node] of nodes.entries()) {
    for (const other of nodes.slice(0, index))
      await node.command("CLUSTER", "MEET", HOST, other.port, `${other.busPort}`);
  }
  await together(PRIMARY_COUNT, async (index) => {
    const primaryId = await nodes[index].command<string>("CLUSTER", "MYID");
    await eventually(() => nodes[PRIMARY_COUNT + index].command("CLUSTER", "REPLICATE", primaryId));
  });
}

/** Starts Redis on the data in `place`, or on new data. `settings` are more flags for redis-server. */
export async function startRedis(
  mode: RedisMode = "cluster",
  place: Place = scratchPlace(),
  settings: readonly string[] = [],
  engine?: RedisEngine,
): Promise<Redis> {
  if (mode === "single") return new Redis(mode, [await startRedisNode(place, 0, false, settings, engine)]);
  const data = join(place.folder, "redis");
  const formedMark = join(data, "formed");
  const formed = existsSync(formedMark);
  // An interrupted first start leaves nodes that know half a cluster, and hold no data.
  if (!formed) rmSync(data, { recursive: true, force: true });
  const nodes = await together(2 * PRIMARY_COUNT, (index) => startRedisNode(place, index, true, settings, engine));
  if (!formed) await formCluster(nodes);
  const redis = new Redis(mode, nodes);
  await redis.healthy();
  writeFileSync(formedMark, "");
  return redis;
}
