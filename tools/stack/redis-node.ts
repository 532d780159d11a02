import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { Redis as Connection } from "ioredis";
import type { Command } from "./child.ts";
import { REDIS_ENGINES, type RedisEngine } from "./engines.ts";
import type { Place } from "./place.ts";
import { HOST } from "./ports.ts";
import { Process } from "./process.ts";

const CONFIG = join(import.meta.dirname, "redis.conf");
const COMMAND_MS = 10_000;

export type RedisArgument = string | number | Buffer;

/** One redis-server. */
export class RedisNode extends Process {
  readonly port: number;
  /** The port of the cluster bus; undefined outside a cluster. */
  readonly busPort?: number;
  readonly url: string;

  constructor(name: string, folder: string, port: number, busPort: number | undefined, server: Command) {
    const data = join(folder, "redis", name);
    mkdirSync(data, { recursive: true });
    const cluster = busPort ? ["--cluster-enabled", "yes", "--cluster-port", `${busPort}`] : [];
    super({
      name,
      folder,
      command: [...server, "--dir", data, "--port", `${port}`, ...cluster],
      // Redis does not start in a locale that is not installed.
      env: { LC_ALL: "C" },
      // Unlike PING, this also fails while the node is loading its data.
      ready: () => this.command("DBSIZE"),
    });
    this.port = port;
    this.busPort = busPort;
    this.url = `redis://${HOST}:${port}`;
  }

  /** Runs one command on a new connection, and returns its RESP2 reply with strings as text. */
  async command<T = unknown>(name: string, ...args: RedisArgument[]): Promise<T> {
    const connection = new Connection(this.port, HOST, {
      protocol: 2,
      commandTimeout: COMMAND_MS,
      retryStrategy: null,
      enableReadyCheck: false,
      disableClientInfo: true,
    });
    // The command fails too, and carries the error to the caller.
    connection.on("error", () => {});
    try {
      return (await connection.call(name, ...args)) as T;
    } finally {
      connection.disconnect();
    }
  }

  /** The fields of a section of INFO. */
  async info(section = "everything"): Promise<Record<string, string>> {
    const text = await this.command<string>("INFO", section);
    return Object.fromEntries([...text.matchAll(/^([^#:\s]+):(.*)$/gm)].map(([, key, value]) => [key, value]));
  }
}

/** Starts node number `index` of `place`. `settings` are more flags for redis-server. */
export async function startRedisNode(
  place: Place,
  index: number,
  clustered: boolean,
  settings: readonly string[] = [],
  engine: RedisEngine = "redis",
): Promise<RedisNode> {
  const name = `redis-${index}`;
  const port = await place.port(name, 7000 + index);
  const busPort = clustered ? await place.port(`${name}-bus`, 17_000 + index) : undefined;
  return new RedisNode(name, place.folder, port, busPort, [
    ...(await REDIS_ENGINES[engine]()),
    CONFIG,
    ...settings,
  ]).start();
}
