import { type Client, fresh, type Operation, type Site } from "../../tools/stack/index.ts";
import { isStale } from "../faults/rig.ts";

/** With this config, every read of a count or an item goes past the origin's memory. */
export const NO_MEMORY = { namespaces: { posts: { memory_ttl: "0s" } } };

/** A like for each of the posts, each by a new user. */
export function likesOf(ids: readonly string[]): Operation[] {
  return ids.map((id) => ({ ns: "posts", id, user: fresh(), liked: true }));
}

export async function readCount(
  client: Client,
  id: string,
): Promise<{ count: number; isStale: boolean; isFromRedis: boolean }> {
  const reply = await client.call("GET", `/v1/counts/posts/${id}`);
  const isFromRedis = reply.headers.get("cache-status")?.includes("seawall-redis; hit") ?? false;
  return { count: reply.json<{ count: number }>().count, isStale: isStale(reply), isFromRedis };
}

/** Runs `work` while a transaction holds the rows that `select` finds. */
export async function whileHeld<T>(site: Site, select: string, work: () => Promise<T>): Promise<T> {
  const connection = await site.servers.mysql.connect(site.name);
  try {
    // At this level, it locks no gaps between them.
    await connection.query(`SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN; ${select} FOR UPDATE`);
    return await work();
  } finally {
    await connection.end();
  }
}

/** Runs `work` while `width` loops repeat `step`. */
export async function underLoad<T>(
  width: number,
  step: (loop: number) => Promise<unknown>,
  work: () => Promise<T>,
): Promise<T> {
  const load = { isOver: false };
  const loops = Array.from({ length: width }, async (_, loop) => {
    while (!load.isOver) await step(loop);
  });
  const [result] = await Promise.all([work().finally(() => (load.isOver = true)), ...loops]);
  return result;
}
