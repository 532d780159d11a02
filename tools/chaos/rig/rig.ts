// The system under test: the edge, two origins and the stores, with a network between them that can fail.

import { join } from "node:path";
import {
  type Edge,
  freePort,
  HOST,
  type KafkaServer,
  type MysqlServer,
  type Origin,
  type Place,
  type Process,
  type Redis,
  type RedisNode,
  run,
  scratchPlace,
  type Site,
  startEdge,
  startRedis,
  startRedisNode,
  startSite,
} from "../../stack/index.ts";
import { processesOf as serversOf } from "../../stack/servers.ts";
import { AMOUNTS, type Door, REACTIONS } from "../history.ts";
import type { Doors } from "../recorder.ts";
import type { Plan } from "../schedule.ts";
import { Clock } from "./clock.ts";
import { Network } from "../../stack/network.ts";

/**
 * Nodes then name no host in redirections, and a client keeps to the one that it came by. So each origin can reach
 * the whole cluster through a loopback address of its own, where its links listen.
 */
const REDIS_SETTINGS = ["--cluster-preferred-endpoint-type", "unknown-endpoint"];
/** The auditor is off, since it would mend what the follower misses. */
const WATCHED_SOURCE = {
  query: "SELECT id, revision FROM pages WHERE id IN (:ids)",
  watch: [{ table: "pages", id: "id" }],
  audit: false,
};
const ORIGIN_HOSTS = ["127.0.0.2", "127.0.0.3"];

/** An origin, with its clock and its ways to the others. */
export interface Machine {
  door: Door;
  host: string;
  origin: Origin;
  clock: Clock;
  fromEdge: Network;
  toRedis: Network;
  toMysql: Network;
}

/** The servers that are slow to create, and so serve one run after another. */
export interface Lasting {
  mysql: MysqlServer;
  kafka?: KafkaServer;
}

export interface Rig extends Lasting {
  place: Place;
  redis: Redis;
  site: Site;
  machines: Machine[];
  edge: Edge;
  /** With Kafka, a `seawall consume` that shares the partitions with the origins. */
  consumer?: Process;
}

async function addMachine(site: Site, place: Place, host: string): Promise<Machine> {
  const { mysql, redis } = site.servers;
  const [fromEdge, toRedis, toMysql] = [new Network(), new Network(), new Network()];
  const mysqlPort = await freePort();
  await toMysql.link(host, mysqlPort, mysql.port);
  for (const node of redis.nodes) await toRedis.link(host, node.port);
  const clock = new Clock(join(place.folder, `${host}.skew`));
  const origin = await site.addOrigin({
    env: await clock.environment(),
    config: {
      mysql: { url: `mysql://root@${host}:${mysqlPort}/${site.name}` },
      redis: { urls: redis.urls.map((url) => url.replace(HOST, host)) },
    },
  });
  await fromEdge.link(host, Number(new URL(origin.url).port));
  return { door: origin.name as Door, host, origin, clock, fromEdge, toRedis, toMysql };
}

/** `prepare` runs before the origins start. */
export async function startRig(
  lasting: Lasting,
  plan: Plan,
  prepare: (site: Site, machines: Machine[]) => Promise<unknown>,
): Promise<Rig> {
  const place = scratchPlace();
  const redis = await startRedis("cluster", place, REDIS_SETTINGS);
  const likes = { ack: plan.ack, idle_time: plan.sweeps ? "3s" : undefined };
  const reactions = plan.reactions && { reactions: REACTIONS, max_amount: AMOUNTS.clap };
  const posts = { ...reactions, source: plan.watch ? WATCHED_SOURCE : undefined };
  const config = { likes, namespaces: { goods: undefined, posts } };
  const site = await startSite({ ...lasting, redis, stop: () => redis.stop() }, { origins: 0, place, config });
  const machines: Machine[] = [];
  for (const host of ORIGIN_HOSTS) machines.push(await addMachine(site, place, host));
  await run([...site.origins[0].seawall, "migrate"]);
  if (plan.watch) await site.sql("CREATE TABLE pages (id VARCHAR(20) PRIMARY KEY, revision INT)");
  await prepare(site, machines);

  const origins = machines.map(({ origin, host }) => ({ url: origin.url.replace(HOST, host) }));
  const [edge, consumer] = await Promise.all([
    startEdge({ origins, secrets: site.secrets }, { place }),
    lasting.kafka && site.origins[1].consumer("consumer").start(),
    ...site.origins.map((origin) => origin.start()),
  ]);
  return { ...lasting, place, redis, site, machines, edge, consumer };
}

/** Starts a Redis node that the origins can reach, and that knows no cluster yet. */
export async function addRedisNode({ place, redis, machines }: Rig): Promise<RedisNode> {
  const node = await startRedisNode(place, redis.nodes.length, true, REDIS_SETTINGS);
  redis.nodes.push(node);
  for (const { toRedis, host } of machines) await toRedis.link(host, node.port);
  return node;
}

export function doorsOf({ edge, site }: Rig): Doors {
  return { edge: edge.client, "origin-0": site.origins[0].client, "origin-1": site.origins[1].client };
}

export function storesOf({ redis, mysql, kafka }: Rig): Process[] {
  return [...redis.nodes, ...serversOf(mysql), kafka ?? []].flat();
}

export function programsOf({ edge, site, consumer }: Rig): Process[] {
  return [edge, ...site.origins, consumer ?? []].flat();
}

export function processesOf(rig: Rig): Process[] {
  return [...programsOf(rig), ...storesOf(rig)];
}

export async function stopRig(rig: Rig): Promise<void> {
  await Promise.all([...programsOf(rig), ...rig.redis.nodes].map((process) => process.kill()));
  for (const { fromEdge, toRedis, toMysql } of rig.machines)
    [fromEdge, toRedis, toMysql].forEach((each) => each.close());
}
