import type { Fault } from "./fault.ts";
import { cutOrigin, dropReplies, skewClock, slowLoads } from "./network.ts";
import { fillRedis, flushRedis, flushScripts, moveSlots } from "./redis.ts";
import {
  aConsumer,
  theFollower,
  allOfRedis,
  anOrigin,
  aPrimary,
  aReplica,
  freeze,
  kafka,
  kill,
  killEverything,
  lagAndKillPrimary,
  mysql,
} from "./servers.ts";
import { flap, lockRow, slow } from "./slowness.ts";

export const COMMON_FAULTS: Record<string, Fault> = {
  "kill-origin": kill(anOrigin),
  "freeze-origin": freeze(anOrigin),
  "kill-primary": kill(aPrimary),
  "freeze-primary": freeze(aPrimary),
  "lag-and-kill-primary": lagAndKillPrimary,
  "kill-replica": kill(aReplica),
  "freeze-replica": freeze(aReplica),
  "kill-redis": (scene) => kill(allOfRedis, { losesUnsynced: scene.ack === "replica" })(scene),
  "freeze-redis": freeze(allOfRedis),
  "kill-mysql": kill(mysql),
  "freeze-mysql": freeze(mysql),
  "slow-redis": slow("toRedis"),
  "slow-mysql": slow("toMysql"),
  "flap-redis": flap("toRedis"),
  "flap-mysql": flap("toMysql"),
  "lock-row": lockRow,
  "cut-origin": cutOrigin,
  "drop-replies": dropReplies,
  "slow-loads": slowLoads,
  "skew-clock": skewClock,
  "fill-redis": fillRedis,
  "flush-scripts": flushScripts,
  "flush-redis": flushRedis,
  "move-slots": moveSlots,
  "kill-everything": killEverything,
};

export const KAFKA_FAULTS: Record<string, Fault> = {
  "kill-kafka": kill(kafka),
  "freeze-kafka": freeze(kafka),
  "kill-consumer": kill(aConsumer),
  "freeze-consumer": freeze(aConsumer),
};

export const FOLLOWER_FAULTS: Record<string, Fault> = {
  "kill-follower": kill(theFollower),
  "freeze-follower": freeze(theFollower),
};

/** docs/faults.md describes each. */
export const FAULTS = { ...COMMON_FAULTS, ...KAFKA_FAULTS, ...FOLLOWER_FAULTS };

/** With `ack = "replica"` it loses acknowledged likes by design. */
export const STRICT_ONLY = "flush-redis";
