import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import {
  type Client,
  type Config,
  type Edge,
  type EdgeOptions,
  eventually,
  type RedisMode,
  type Reply,
  serversForFile,
  type Site,
  startEdge,
  startSite,
} from "../../tools/stack/index.ts";
import { Proxy } from "./proxy.ts";

/** Beside `posts` and `goods`: one namespace that is closed to the public, and one with a pattern for ids. */
const NAMESPACES = {
  secret: { likes: "service", counts: "service", items: "service", top: "service" },
  numbers: { id_pattern: "[0-9]+", items: "public" },
};

/** A site for all the tests of one file. */
export async function siteForFile(config: Config = {}, redis: RedisMode = "single"): Promise<Site> {
  const site = await startSite(await serversForFile(redis), { config: { namespaces: NAMESPACES, ...config } });
  after(() => Promise.all(site.origins.map((origin) => origin.kill())));
  return site;
}

/** A new isolate for one test. It has `origins` origins, which are all proxies to the site's first. */
export async function edgeForTest(context: TestContext, site: Site, options: EdgeOptions & { origins?: number } = {}) {
  const proxies = await Promise.all(Array.from({ length: options.origins ?? 1 }, () => Proxy.start(site.client.url)));
  const process = await startEdge({ origins: proxies, secrets: site.secrets }, options);
  context.after(async () => {
    await process.stop();
    await Promise.all(proxies.map((proxy) => proxy.close()));
    assertNoCrash(process);
  });
  return { edge: process.client, proxy: proxies[0], proxies };
}

export function assertNoCrash(edge: Edge): void {
  assert.doesNotMatch(edge.log(), /panicked|different request|Uncaught|hung/);
}

/** Miniflare keeps its rate limits in SQLite, which spaces out a crowd as Cloudflare's own limiter does not. */
export const UNLIMITED = { config: { ratelimits: [] } };

export function readCount(client: Client, id: string, ns = "posts"): Promise<Reply> {
  return client.call("GET", `/v1/counts/${ns}/${encodeURIComponent(id)}`);
}

export function query(ids: readonly string[]): string {
  return new URLSearchParams(ids.map((id) => ["id", id])).toString();
}

export function cacheStatus(reply: Reply): string {
  return reply.headers.get("cache-status") ?? "";
}

export function isStale(reply: Reply): boolean {
  return /seawall-isolate;[^,]*ttl=-\d+$/.test(cacheStatus(reply));
}

/** The first reply that is marked stale. */
export function untilStale(read: () => Promise<Reply>): Promise<Reply> {
  return eventually(async () => {
    const reply = await read();
    assert.ok(isStale(reply), `${reply.status} ${cacheStatus(reply)}`);
    return reply;
  });
}

export function assertUnavailable(reply: Reply): void {
  assert.equal(reply.status, 503, reply.text);
  assert.equal(reply.headers.get("retry-after"), "1");
  assert.equal(reply.headers.get("cache-control"), "private, no-store");
}
