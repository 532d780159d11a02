// A site's keys in Redis Cluster, as the commands that would make them again. Keys are given without the site's prefix.

import { Cluster } from "ioredis";
import { HOST, type Site } from "../../stack/index.ts";

export type RedisCommand = [name: string, key: string, ...args: string[]];

/** Bytes that are not printable ASCII become `%XX`, and a long run of zeros `%{length}`. */
function encode(bytes: Buffer): string {
  const code = (run: string) => Buffer.from(run, "latin1").toString("hex");
  const escape = (run: string) => (run.length > 1 ? `%{${run.length}}` : `%${code(run)}`);
  // oxlint-disable-next-line no-control-regex
  return bytes.toString("latin1").replaceAll(/\0{8,}|[^ -$&-~]/g, escape);
}

function decode(text: string): Buffer {
  const unescape = (_: string, zeros?: string, code = "") =>
    zeros ? "\0".repeat(Number(zeros)) : String.fromCharCode(parseInt(code, 16));
  return Buffer.from(text.replaceAll(/%\{(\d+)\}|%(..)/g, unescape), "latin1");
}

async function withCluster<T>(site: Site, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  const nodes = site.servers.redis.nodes.map(({ port }) => ({ host: HOST, port }));
  const cluster = new Cluster(nodes, { redisOptions: { protocol: 2 } });
  return work(cluster).finally(() => cluster.disconnect());
}

const pairs = (flat: Buffer[]): string[][] =>
  flat.flatMap((each, index) => (index % 2 ? [] : [[encode(each), encode(flat[index + 1])]])).toSorted();

async function dumpKey(cluster: Cluster, key: string, name: string): Promise<RedisCommand[]> {
  const read = <T = Buffer[]>(command: string, ...args: string[]) =>
    cluster.callBuffer(command, key, ...args) as Promise<T>;
  const type = await cluster.type(key);
  switch (type) {
    case "none":
      return [];
    case "string":
      return [["SET", name, encode((await read<Buffer | null>("GET")) ?? Buffer.of())]];
    case "hash":
      return [["HSET", name, ...pairs(await read("HGETALL")).flat()]];
    case "zset":
      return [["ZADD", name, ...pairs(await read("ZRANGE", "0", "-1", "WITHSCORES")).flatMap(([a, b]) => [b, a])]];
    case "stream": {
      const entries = await read<[Buffer, Buffer[]][]>("XRANGE", "-", "+");
      return entries.map(([id, fields]) => ["XADD", name, `${id}`, ...fields.map(encode)]);
    }
    default:
      throw new Error(`${key} is a ${type}, which cannot be dumped`);
  }
}

export function dumpRedis(site: Site): Promise<RedisCommand[]> {
  return withCluster(site, async (cluster) => {
    const commands: RedisCommand[] = [];
    for (const key of await site.servers.redis.keys(`${site.name}:*`)) {
      const name = encode(Buffer.from(key.slice(site.name.length + 1)));
      const [made, lifeMs] = [await dumpKey(cluster, key, name), await cluster.pttl(key)];
      // -2 is a key that has expired meanwhile, and -1 one that never will.
      if (lifeMs !== -2) commands.push(...made);
      if (lifeMs >= 0) commands.push(["PEXPIRE", name, `${lifeMs}`]);
    }
    return commands;
  });
}

export function restoreRedis(site: Site, commands: RedisCommand[]): Promise<void> {
  return withCluster(site, async (cluster) => {
    for (const [name, key, ...args] of commands) {
      await cluster.call(name, `${site.name}:${decode(key)}`, ...args.map(decode));
    }
  });
}
