import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { buildOrigin } from "./build.ts";
import { attempt, type Command, type Outcome } from "./child.ts";
import { OriginClient } from "./client.ts";
import { type Config, mergeConfigs, readConfig } from "./config.ts";
import type { Environment } from "./paths.ts";
import type { Place } from "./place.ts";
import { HOST } from "./ports.ts";
import { Process } from "./process.ts";
import type { Secrets } from "./secrets.ts";

export interface OriginOptions {
  /** Laid over the config file, as in `{ likes: { ack: "database" } }`. */
  config?: Config;
  env?: Environment;
  /** Another `seawall` binary to run, in place of this checkout's. */
  binary?: string;
}

/** One `seawall serve`. */
export class Origin extends Process {
  readonly client: OriginClient;
  readonly url: string;
  readonly adminUrl: string;
  /** The binary and this origin's config file, ready for a subcommand. */
  readonly seawall: Command;

  constructor(name: string, folder: string, seawall: Command, client: OriginClient, env?: Environment) {
    super({
      name,
      folder,
      env,
      command: [...seawall, "serve"],
      // A connection that stayed open would count against `server.max_connections`.
      ready: async () => (await client.call("GET", "/readyz", { headers: { connection: "close" } })).ok(),
    });
    this.client = client;
    this.url = client.url;
    this.adminUrl = client.adminUrl;
    this.seawall = seawall;
  }

  /** A `seawall consume` with this origin's config and environment, for the caller to start. */
  consumer(name: string): Process {
    const consumer: Process = new Process({
      ...this.spec,
      name,
      command: [...this.seawall, "consume"],
      ready: async () => consumer.log().includes("consuming"),
    });
    return consumer;
  }

  get configFile(): string {
    return this.seawall[2];
  }

  /** Lays `config` over the config file. The origin reads that at its next start, or on SIGHUP. */
  configure(config: Config): void {
    writeFileSync(this.configFile, stringify(mergeConfigs(readConfig(this.configFile), config)));
  }

  /** Runs another subcommand, such as `migrate`, with this origin's config and environment. */
  cli(...args: string[]): Promise<Outcome> {
    return attempt([...this.seawall, ...args], { env: this.spec.env });
  }
}

/** Writes the config of origin number `index` in `place`, and does not start it. */
export async function prepareOrigin(
  place: Place,
  index: number,
  secrets: Secrets,
  options: OriginOptions,
): Promise<Origin> {
  const name = `origin-${index}`;
  const listen = `${HOST}:${await place.port(name, 8080 + 2 * index)}`;
  const adminListen = `${HOST}:${await place.port(`${name}-admin`, 8081 + 2 * index)}`;
  const file = join(place.folder, `${name}.toml`);
  const config = mergeConfigs(options.config, { server: { listen, admin_listen: adminListen } });
  writeFileSync(file, stringify(config), { mode: 0o600 });
  const client = new OriginClient(`http://${listen}`, `http://${adminListen}`, secrets);
  return new Origin(
    name,
    place.folder,
    [options.binary ?? (await buildOrigin()), "--config", file],
    client,
    options.env,
  );
}
