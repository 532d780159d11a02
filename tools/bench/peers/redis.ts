// Peers that use one Redis with no replica.

import { strictEqual } from "node:assert";
import { writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { fresh, HOST, type RedisNode, run, startRedisNode } from "../../stack/index.ts";
import { wrk } from "../load/wrk.ts";
import { peakMemoryBytes } from "../memory.ts";
import { type Side, sizedByRate } from "../method.ts";
import { findProgram } from "../programs.ts";
import type { Rig } from "../rig.ts";
import { startHttpPeer } from "./http-peer.ts";
import { peerFile } from "./files.ts";

function startLoneRedis(rig: Rig): Promise<RedisNode> {
  return rig.own(startRedisNode(rig.place, rig.redis.nodes.length, false));
}

/** One script call per like, from redis-benchmark. */
export async function scriptPerLike(rig: Rig): Promise<Side> {
  const redis = await startLoneRedis(rig);
  const script = await redis.command<string>("SCRIPT", "LOAD", peerFile("like.lua"));
  return sizedByRate(50_000, async (count) => {
    const flags = ["-h", HOST, "-p", `${redis.port}`, "-c", "64", "-n", `${count}`, "-r", "2000000000", "--csv"];
    const csv = await run(["redis-benchmark", ...flags, "EVALSHA", script, "2", "likers", "counts", "__rand_int__"]);
    strictEqual(Number(await redis.command("HGET", "counts", "post")), await redis.command("HLEN", "likers"));
    await redis.command("FLUSHALL", "SYNC");
    const [names, values] = csv
      .trim()
      .split("\n")
      .map((line): string[] => JSON.parse(`[${line}]`));
    const column = (name: string): number => Number(values[names.indexOf(name)]);
    return {
      rate: column("rps"),
      p50Ms: column("p50_latency_ms"),
      p99Ms: column("p99_latency_ms"),
      memoryBytes: peakMemoryBytes(redis),
    };
  });
}

/** One INCR per HTTP request, through webdis. */
export async function webdisIncrement(rig: Rig, connections: number): Promise<Side> {
  const redis = await startLoneRedis(rig);
  const webdis = await startHttpPeer(rig, "webdis", (port) => {
    const file = join(rig.place.folder, "webdis.json");
    const addresses = { redis_host: HOST, redis_port: redis.port, http_host: HOST, http_port: port };
    const logfile = join(rig.place.folder, "webdis.log");
    writeFileSync(file, JSON.stringify({ ...addresses, threads: availableParallelism(), verbosity: 0, logfile }));
    return [findProgram("webdis"), file];
  });
  return async (seconds) => {
    const key = fresh();
    const sample = await wrk(webdis, { path: `/INCR/${key}`, seconds, connections });
    strictEqual(Number(await redis.command("GET", key)), sample.requests);
    return sample;
  };
}
