import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildWorker, copyWorker, WORKER_FILES } from "./build.ts";
import type { Command } from "./child.ts";
import { Client } from "./client.ts";
import { type Config, mergeConfigs, readConfig } from "./config.ts";
import { type Environment, ROOT } from "./paths.ts";
import { type Place, scratchPlace } from "./place.ts";
import { HOST } from "./ports.ts";
import { Process, type ProcessSpec } from "./process.ts";
import type { Secrets } from "./secrets.ts";

/** The parts of wrangler.toml that other runtimes need. */
export interface WranglerConfig {
  compatibility_date: string;
  compatibility_flags?: string[];
  vars: Environment;
  ratelimits?: { name: string; namespace_id: string; simple: { limit: number; period: 10 | 60 } }[];
}

/** What an edge stands in front of: a `Site`, or any other servers. */
export interface Upstream {
  readonly origins: readonly { url: string }[];
  readonly secrets: Secrets;
}

export interface EdgeOptions {
  /** miniflare by default: it starts sooner and carries more load. */
  runtime?: "miniflare" | "wrangler";
  /** Laid over the Worker's variables and secrets. */
  vars?: Environment;
  /** Laid over wrangler.toml, as in `{ ratelimits: [] }`. */
  config?: Config;
  place?: Place;
}

/** The compiled Worker, in one isolate. */
export class Edge extends Process {
  readonly client: Client;
  readonly url: string;

  constructor(spec: Omit<ProcessSpec, "ready">, client: Client) {
    // Any reply will do: a test may start the Worker with settings that it refuses.
    super({ ...spec, ready: () => client.call("GET", "/") });
    this.client = client;
    this.url = client.url;
  }
}

/** wrangler.toml with no build step, pointed at `upstream`, and the Worker's secrets beside it. */
export function edgeSettings(
  upstream: Upstream,
  options: EdgeOptions = {},
): { config: WranglerConfig; secrets: Environment } {
  const { service, jwt, visitor } = upstream.secrets;
  const secrets: Environment = { SERVICE_TOKEN: service, JWT_SECRETS: jwt, VISITOR_SECRETS: visitor };
  const vars: Environment = { ORIGIN_URLS: upstream.origins.map((origin) => origin.url).join(","), CORS_ORIGINS: "*" };
  for (const [name, value] of Object.entries(options.vars ?? {})) (name in secrets ? secrets : vars)[name] = value;
  const local = { main: WORKER_FILES[0], build: undefined, vars };
  const config = mergeConfigs(readConfig(join(ROOT, "wrangler.toml")), local, options.config);
  return { config: config as unknown as WranglerConfig, secrets };
}

/** Builds the Worker if need be, and starts it in front of `upstream`. */
export async function startEdge(upstream: Upstream, options: EdgeOptions = {}): Promise<Edge> {
  const { runtime = "miniflare", place = scratchPlace() } = options;
  const port = `${await place.port("edge", 8787)}`;
  const folder = join(place.folder, "edge");
  const configFile = join(folder, "wrangler.json");
  const { config, secrets } = edgeSettings(upstream, options);
  copyWorker(await buildWorker(), folder);
  writeFileSync(configFile, JSON.stringify(config, null, 2));
  const lines = Object.entries(secrets).map(([name, value]) => `${name}='${value}'\n`);
  writeFileSync(join(folder, ".dev.vars"), lines.join(""), { mode: 0o600 });

  const command: Command =
    runtime === "miniflare"
      ? ["node", join(import.meta.dirname, "miniflare-host.ts"), configFile, port]
      : [
          "wrangler",
          "dev",
          `--config=${configFile}`,
          `--ip=${HOST}`,
          `--port=${port}`,
          `--inspector-port=${await place.port("edge-inspector")}`,
        ];
  // What the runtimes would leave in the home and temporary folders stays with the stack.
  const env = {
    TMPDIR: folder,
    WRANGLER_LOG_PATH: join(folder, "logs"),
    WRANGLER_REGISTRY_PATH: join(folder, "registry"),
  };
  const client = new Client(`http://${HOST}:${port}`, upstream.secrets);
  return new Edge({ name: "edge", folder: place.folder, cwd: folder, command, env }, client).start();
}
