import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type MysqlServer, startMysql } from "./mysql.ts";
import { type Place, scratchPlace } from "./place.ts";
import { type Redis, type RedisMode, startRedis } from "./redis.ts";

/** MySQL and Redis, which any number of sites can share. */
export interface Servers {
  readonly mysql: MysqlServer;
  readonly redis: Redis;
  stop(): Promise<void>;
}

export interface ServersOptions {
  redis?: RedisMode;
  place?: Place;
}

/** Starts MySQL, with the sample table `shop.goods`, and Redis: a cluster by default. */
export async function startServers({ redis: mode, place = scratchPlace() }: ServersOptions = {}): Promise<Servers> {
  const [mysql, redis] = await Promise.all([startMysql(place), startRedis(mode, place)]);
  await mysql.sql(readFileSync(join(import.meta.dirname, "shop.sql"), "utf8"));
  return {
    mysql,
    redis,
    async stop() {
      await Promise.all([mysql.stop(), redis.stop()]);
    },
  };
}
