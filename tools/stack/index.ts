// Starts real servers for `./x`, the tests and the benchmarks. See docs/development.md.

export { buildOrigin, buildWorker } from "./build.ts";
export { attempt, run } from "./child.ts";
export {
  type BatchResult,
  type Change,
  Client,
  type LikeResult,
  type Operation,
  OriginClient,
  type Status,
  type Tally,
} from "./client.ts";
export type { Config } from "./config.ts";
export { type Edge, type EdgeOptions, startEdge } from "./edge.ts";
export { Failure } from "./failure.ts";
export { call, type Reply } from "./http.ts";
export { type KafkaServer, startKafka } from "./kafka.ts";
export { type MysqlServer, startMysql } from "./mysql.ts";
export type { Origin } from "./origin.ts";
export { ROOT } from "./paths.ts";
export { type Place, scratchPlace } from "./place.ts";
export { freePort, HOST } from "./ports.ts";
export { Process, whileFrozen } from "./process.ts";
export { seededRandom } from "./random.ts";
export { type RedisNode, startRedisNode } from "./redis-node.ts";
export { type Redis, type RedisMode, startRedis } from "./redis.ts";
export { cutOff, type Region, startRegions, stopRegions } from "./regions.ts";
export { fresh, newSecrets, type Secrets, signJwt, userToken } from "./secrets.ts";
export {
  type Database,
  type Servers,
  serversForFile,
  type ServersOptions,
  startDatabase,
  startServers,
} from "./servers.ts";
export { type Site, type SiteOptions, startSite } from "./site.ts";
export { type Stack, startStack } from "./stack.ts";
export type { VitessServer } from "./vitess.ts";
export { eventually, eventuallyEqual, together } from "./wait.ts";
export { followerOf, untilFollowed, WATCHED_SHOP } from "./watch.ts";
