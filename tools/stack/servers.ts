import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";
import { buildOrigin } from "./build.ts";
import type { MysqlEngine, RedisEngine } from "./engines.ts";
import { type KafkaOptions, type KafkaServer, startKafka } from "./kafka.ts";
import { type MysqlServer, startMysql } from "./mysql.ts";
import { type Place, scratchPlace } from "./place.ts";
import { type Redis, type RedisMode, startRedis } from "./redis.ts";
import type { Process } from "./process.ts";
import { startVitess, VitessServer } from "./vitess.ts";

/** MySQL, Redis and perhaps Kafka, which any number of sites can share. */
export interface Servers {
  readonly mysql: MysqlServer;
  readonly redis: Redis;
  /** If there is one, every site on these servers uses it. */
  readonly kafka?: KafkaServer;
  stop(): Promise<void>;
}

export type Database = "mysql" | "sqlite";

export interface ServersOptions {
  /** What stands for MySQL, and for Redis. */
  mysqlEngine?: MysqlEngine | "vitess";
  redisEngine?: RedisEngine;
  redis?: RedisMode;
  kafka?: boolean | KafkaOptions;
  place?: Place;
}

export interface ShapeOptions extends Omit<ServersOptions, "redis"> {
  database?: Database;
  redis?: RedisMode | false;
}

export function startDatabase(engine: ServersOptions["mysqlEngine"], place?: Place): Promise<MysqlServer> {
  return engine === "vitess" ? startVitess(place) : startMysql(place, [], engine);
}

/** The server, and the MySQL behind it if it is Vitess. */
export function processesOf(mysql?: MysqlServer): Process[] {
  if (!mysql) return [];
  return mysql instanceof VitessServer ? [mysql, mysql.backend] : [mysql];
}

/** Starts MySQL, with the sample table `shop.goods`, and Redis: a cluster by default. */
export function startServers(options: ServersOptions = {}): Promise<Servers> {
  return startServersOfShape({ ...options, database: "mysql" }) as Promise<Servers>;
}

/** Starts only the servers that a shape needs, which may be none. */
export async function startServersOfShape(options: ShapeOptions): Promise<Partial<Servers> & Pick<Servers, "stop">> {
  const { database, redis: mode, kafka: wanted, place = scratchPlace() } = options;
  if (wanted) await buildOrigin({ kafka: true });
  const [mysql, redis, kafka] = await Promise.all([
    database === "sqlite" ? undefined : startDatabase(options.mysqlEngine, place),
    mode === false ? undefined : startRedis(mode, place, [], options.redisEngine),
    wanted ? startKafka(place, wanted === true ? {} : wanted) : undefined,
  ]);
  await mysql?.createDatabase("shop");
  await mysql?.sql(readFileSync(join(import.meta.dirname, "shop.sql"), "utf8"), [], "shop");
  return {
    mysql,
    redis,
    kafka,
    async stop() {
      await Promise.all([...processesOf(mysql).map((server) => server.stop()), redis?.stop(), kafka?.stop()]);
    },
  };
}

/** Servers for all the tests of one file. */
export async function serversForFile(redis: RedisMode, options: ServersOptions = {}): Promise<Servers> {
  const servers = await startServers({ ...options, redis });
  after(() => Promise.all([...processesOf(servers.mysql), ...servers.redis.nodes].map((server) => server.kill())));
  return servers;
}
