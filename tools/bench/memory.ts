import { globSync, readFileSync } from "node:fs";
import type { Process, Redis } from "../stack/index.ts";
import { sum } from "./method.ts";

function readStatus(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    // The process ended after it was listed.
    return "";
  }
}

function groupBytes(server: Process, measure: string): number {
  const field = (status: string, name: string): number =>
    Number(new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(status)?.[1] ?? 0);
  const group = globSync("/proc/[0-9]*/status")
    .map(readStatus)
    .filter((status) => field(status, "NSpgid") === server.pid);
  return 1024 * sum(group.map((status) => field(status, measure)));
}

/** The most memory that a server and its workers have held since they started. */
export const peakMemoryBytes = (server: Process): number => groupBytes(server, "VmHWM");

/** The memory that a server and its workers hold now. */
export const memoryBytes = (server: Process): number => groupBytes(server, "VmRSS");

/** What the keys on the primaries take, with the tables that index them, and without Redis's buffers. */
export async function redisDataBytes(redis: Redis): Promise<number> {
  const infos = await Promise.all((await redis.primaries()).map((node) => node.info("memory")));
  return sum(
    infos.map(
      (info) =>
        +info.used_memory - +info.mem_total_replication_buffers - +info.mem_aof_buffer - +info.mem_clients_normal,
    ),
  );
}
