import type { Connection } from "mysql2/promise";
import { together } from "../../stack/index.ts";
import { peakMemoryBytes } from "../memory.ts";
import { latencies, type Sample } from "../method.ts";
import type { Rig } from "../rig.ts";

/** Repeats `work` on each of several connections to the site's database. The rate is in calls a second. */
export async function sqlLoad(
  { mysql, site }: Rig,
  connectionCount: number,
  seconds: number,
  work: (connection: Connection) => Promise<unknown>,
): Promise<Sample> {
  const connections = await together(connectionCount, () => mysql.connect(site.name));
  const timesMs: number[] = [];
  const startedMs = performance.now();
  const repeat = async (connection: Connection): Promise<void> => {
    for (let sentMs = startedMs; sentMs - startedMs < seconds * 1000; sentMs = performance.now()) {
      await work(connection);
      timesMs.push(performance.now() - sentMs);
    }
  };
  try {
    await Promise.all(connections.map(repeat));
  } finally {
    for (const connection of connections) connection.destroy();
  }
  const rate = (1000 * timesMs.length) / (performance.now() - startedMs);
  return { rate, ...latencies(timesMs), memoryBytes: peakMemoryBytes(mysql) };
}
