// Makes a large site of a small one, by copying its subjects inside MySQL and Redis. Liking ten million times through
// the origin would take an hour, and leave the same rows and keys. Tables and keys are found by their form, since the
// build that this one is compared with may store another format.

import { join } from "node:path";
import { eventuallyEqual, type RedisNode } from "../../stack/index.ts";
import type { Rig } from "../rig.ts";
import { readTemplate, type TemplateValues } from "../template.ts";

/** Few enough that no node is blocked for long, which would cause a failover. */
const COPIES_PER_CALL = 4000;
const REWRITE_MS = 10 * 60_000;

const template = (name: string, values?: TemplateValues): string =>
  readTemplate(join(import.meta.dirname, name), values);

async function copyKeys(node: RedisNode, pattern: string, from: string, prefixes: readonly string[]): Promise<void> {
  const script = template("copy.lua");
  const keys = await node.command<string[]>("KEYS", pattern);
  while (keys.length > 0) {
    const some = keys.splice(-Math.ceil(COPIES_PER_CALL / prefixes.length));
    await node.command("EVAL", script, 0, from, prefixes.join(" "), ...some);
  }
}

/** Gives each post whose id starts with `from` a twin for each of the `prefixes`, with the same likes. */
export async function copyPosts({ site, redis }: Rig, from: string, prefixes: readonly string[]): Promise<void> {
  if (prefixes.length === 0) return;
  for (const table of await site.sql<TemplateValues>(template("subject-tables.sql"))) {
    for (const to of prefixes) await site.sql(template("copy.sql", { ...table, from, to }));
  }
  const primaries = await redis.primaries();
  await Promise.all(primaries.map((node) => copyKeys(node, `${site.name}:*:{*}:[hm]*:posts:${from}*`, from, prefixes)));

  // So much growth makes Redis rewrite its log, which would take a core from the measurement.
  for (const node of redis.nodes) {
    await eventuallyEqual(async () => (await node.info("persistence")).aof_rewrite_in_progress, "0", REWRITE_MS);
  }
  await redis.healthy();
}
