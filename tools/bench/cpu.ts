import { readFileSync } from "node:fs";
import type { Process } from "../stack/index.ts";
import { sum } from "./method.ts";

const MICROSECONDS_PER_TICK = 10_000;

/** The CPU time that these servers, and the children that they have waited for, have used since they started. */
export function cpuMicroseconds(servers: readonly Process[]): number {
  const ticks = servers.flatMap(({ pid }) => {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The program's name may hold spaces. After it, these are utime, stime, cutime and cstime.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields.slice(11, 15).map(Number);
  });
  return MICROSECONDS_PER_TICK * sum(ticks);
}
