import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { mergeConfigs } from "../../tools/stack/config.ts";
import {
  type Client,
  type Config,
  eventually,
  type Origin,
  type Reply,
  type Servers,
  type Site,
  type SiteOptions,
  startSite,
} from "../../tools/stack/index.ts";

const LANES = 16;
/** A busy machine is not to be taken for an outage of Redis. */
const PATIENT: Config = { redis: { timeout: "5s" } };

/** A namespace with reactions. */
export const VOTES: Config = {
  likes: "public",
  counts: "public",
  top: "public",
  visitors: true,
  reactions: ["up", "down", "clap"],
  weights: { down: -2 },
  max_amount: 5,
};

/** A site of its own for one test, which fails if an origin has panicked. */
export async function siteForTest(context: TestContext, servers: Servers, options: SiteOptions = {}): Promise<Site> {
  const config = options.redis === false ? options.config : mergeConfigs(PATIENT, options.config);
  const site = await startSite(servers, { ...options, config });
  context.after(async () => {
    await site.stop();
    for (const origin of site.origins.filter((started) => started.exitCode !== null)) {
      assert.doesNotMatch(origin.log(), /panicked/);
    }
  });
  return site;
}

/** What `seawall serve` prints as it refuses to start with this config. */
export async function refusalOf(site: Site, config: Config, env?: Record<string, string>): Promise<string> {
  const origin = await site.addOrigin({ config, env });
  await assert.rejects(origin.start(), /ended while starting/);
  assert.equal(origin.exitCode, 1);
  return origin.log();
}

export async function anotherOrigin(site: Site, config?: Config): Promise<Origin> {
  return (await site.addOrigin({ config })).start();
}

/** A new visitor's token, or with `token` a renewed one. */
export async function visitorToken(client: Client, token?: string): Promise<string> {
  return (await client.call("POST", "/v1/visitors", { token })).json<{ token: string }>().token;
}

export function numbered(stem: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${stem}${index}`);
}

export function assertProblem(reply: Reply, status: number, cause: RegExp): void {
  assert.equal(reply.status, status, reply.text);
  assert.equal(reply.headers.get("content-type"), "application/problem+json");
  assert.ok(reply.headers.has("cache-control"));
  assert.equal(JSON.parse(reply.text).status, status);
  assert.match(reply.detail, cause);
}

/** The tier that answered a read, by its `Cache-Status`. */
export function tierOf(reply: Reply): string {
  return /seawall-(\w+); hit/.exec(reply.headers.get("cache-status") ?? "")?.[1] ?? "source";
}

/** A metric's sum over the site's running origins. */
export async function metricOf(site: Site, name: string, labels?: Record<string, string>): Promise<number> {
  const running = site.origins.filter((origin) => origin.running);
  const values = await Promise.all(running.map((origin) => origin.client.metric(name, labels)));
  return values.reduce((sum, value) => sum + value, 0);
}

/** How many queries for items the site's origins have sent. */
export function itemLoads(site: Site): Promise<number> {
  return metricOf(site, "seawall_mysql_queries_total", { purpose: "items" });
}

/** MySQL's own count of the rows that it has read from one of the site's tables. */
export async function rowsRead(site: Site, table: string): Promise<number> {
  const [{ fetched }] = await site.sql<{ fetched: number }>(
    `SELECT count_fetch AS fetched FROM performance_schema.table_io_waits_summary_by_table
     WHERE object_schema = ? AND object_name = ?`,
    [site.name, table],
  );
  return fetched;
}

/** The site's keys on Redis's primaries, by a pattern for what follows the hash tag. */
export function keysOf(site: Site, pattern: string): Promise<string[]> {
  return site.servers.redis.keys(`${site.name}:2:{*}:${pattern}`);
}

/** Removes the site's keys, as the loss of Redis would, and leaves those of other sites. */
export async function forgetKeys(site: Site, pattern = "*"): Promise<void> {
  const script = `#!lua flags=allow-cross-slot-keys
    for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end`;
  await site.servers.redis.onPrimaries("EVAL", script, 0, `${site.name}:2:{*}:${pattern}`);
}

/** Waits until the Bloom filter of `posts` is complete in every lane. */
export async function untilFilterReady(site: Site): Promise<void> {
  await eventually(async () => {
    const keys = await keysOf(site, "filter-state:posts");
    const ready = await Promise.all(keys.map((key) => site.servers.redis.command("HEXISTS", key, "ready")));
    return ready.filter(Boolean).length === LANES;
  });
}

/** Reads until a reply has this text, and fails if a read that began after `boundMs` had another. */
export async function assertReplacedWithin(boundMs: number, read: () => Promise<Reply>, text: string): Promise<void> {
  const startedAt = performance.now();
  let lastOldAt = startedAt;
  await eventually(async () => {
    const askedAt = performance.now();
    if ((await read()).text === text) return true;
    lastOldAt = askedAt;
    return false;
  });
  assert.ok(lastOldAt - startedAt < boundMs, `still old after ${lastOldAt - startedAt} ms`);
}
