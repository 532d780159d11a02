import assert from "node:assert/strict";
import { mergeConfigs } from "../../tools/stack/config.ts";
import { eventuallyEqual, fresh, untilFollowed } from "../../tools/stack/index.ts";
import type { TestContext } from "node:test";
import type { Config, Servers, Site, SiteOptions } from "../../tools/stack/index.ts";
import { siteForTest } from "../origin/rig.ts";

export const BOUND_MS = 3500;
export const GOODS =
  "CREATE TABLE goods (id VARCHAR(20) PRIMARY KEY, name TEXT); INSERT INTO goods VALUES ('a', 'old')";

/** A namespace on one table. Its memory and its auditor are off, so that only the follower can replace an item. */
export function watched(table: string, source: Config = {}): Config {
  const query = `SELECT id, name FROM ${table} WHERE id IN (:ids)`;
  return {
    items: "public",
    memory_ttl: "0s",
    source: { query, watch: [{ table, id: "id" }], audit: false, ...source },
  };
}

/** A site on new tables, whose follower has caught up. */
export async function watchingSite(
  context: TestContext,
  servers: Servers,
  tables = GOODS,
  namespaces: Config = { goods: watched("goods") },
  options: SiteOptions = {},
): Promise<Site> {
  const name = options.name ?? fresh();
  await servers.mysql.sql(`CREATE DATABASE ${name}; USE ${name}; ${tables}`);
  const config = mergeConfigs({ namespaces }, options.config);
  const site = await siteForTest(context, servers, { ...options, name, config });
  await untilFollowed(site);
  await site.client.drain();
  return site;
}

/** `null` if there is no such item. */
export async function nameOf(site: Site, id: string, ns = "goods"): Promise<string | null> {
  const reply = await site.origins.find((origin) => origin.running)!.client.item(id, ns);
  return reply.status === 404 ? null : reply.json<{ name: string }>().name;
}

/** Why the site's followers have flushed a namespace. */
export function flushesOf(site: Site): string[] {
  const lines = site.origins.flatMap((origin) => origin.log().match(/^.*flushed a watched namespace.*$/gm) ?? []);
  return lines.map((line) => JSON.parse(line).reason);
}

export interface Expected {
  ns?: string;
  /** Without this, nothing may be flushed. */
  flush?: RegExp;
}

/** Caches the items, makes the change, and expects these names within the bound. */
export async function assertFollowed(
  site: Site,
  change: string | (() => Promise<unknown>),
  names: Record<string, string | null>,
  { ns = "goods", flush }: Expected = {},
): Promise<void> {
  const read = () => Promise.all(Object.keys(names).map((id) => nameOf(site, id, ns)));
  // An earlier change's second delete must not do this one's work.
  await site.origins.find((origin) => origin.running)!.client.drain();
  const [before, earlier] = [await read(), flushesOf(site)];
  assert.notDeepEqual(before, Object.values(names));
  await (typeof change === "string" ? site.sql(change) : change());
  await eventuallyEqual(read, Object.values(names), BOUND_MS);
  await untilFollowed(site);
  const reasons = flushesOf(site);
  for (const reason of earlier) reasons.splice(reasons.indexOf(reason), 1);
  if (flush) assert.match(reasons.join("\n"), flush);
  else assert.deepEqual(reasons, []);
}
