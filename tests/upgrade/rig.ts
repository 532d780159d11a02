import { type Origin, run, type Site } from "../../tools/stack/index.ts";
import { dumpSchema } from "../../tools/upgrade/dumps/mysql.ts";
import { dumpRedis } from "../../tools/upgrade/dumps/redis.ts";
import { likeRows } from "../../tools/upgrade/fixture.ts";

/** A busy machine is not to be taken for an outage of Redis. */
export const PATIENT = { redis: { timeout: "5s" } };

export function migrate(origin: Origin, ...flags: string[]): Promise<string> {
  return run([...origin.seawall, "migrate", ...flags]);
}

/** What a site of format 2 holds, but for what depends on how its likes were batched: revisions, times and queues. */
export async function contents(site: Site) {
  return {
    schema: await dumpSchema(site),
    settings: await site.sql("SELECT * FROM settings ORDER BY name"),
    likes: await likeRows(site),
    tallies: await site.sql("SELECT ns,id,lane,likes,members FROM lane_counts ORDER BY ns,id,lane"),
    subjects: await site.sql("SELECT ns,id,base,likes FROM subjects ORDER BY ns,id"),
    tombstones: await site.sql("SELECT * FROM tombstones ORDER BY version,ns,id,visitor,user"),
    items: await site.sql("SELECT * FROM items ORDER BY ns,id"),
    redis: await dumpRedis(site),
  };
}
