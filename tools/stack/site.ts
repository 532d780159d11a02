import { join } from "node:path";
import { run } from "./child.ts";
import type { OriginClient } from "./client.ts";
import { type Config, mergeConfigs, readConfig } from "./config.ts";
import type { Row } from "./mysql.ts";
import { type Origin, type OriginOptions, prepareOrigin } from "./origin.ts";
import { type Place, scratchPlace } from "./place.ts";
import { stopAll } from "./process.ts";
import { fresh, newSecrets, type Secrets } from "./secrets.ts";
import type { Servers } from "./servers.ts";

export interface SiteOptions extends OriginOptions {
  /** How many origins to start: 1 by default. With 0 the database is left without tables. */
  origins?: number;
  /** Names the database, the Redis keys, and the Kafka topic and group: a fresh one by default. */
  name?: string;
  secrets?: Secrets;
  place?: Place;
}

/** Origins that share a database, a Redis prefix and secrets, apart from other sites on the same servers. */
export class Site {
  readonly servers: Servers;
  readonly name: string;
  readonly secrets: Secrets;
  readonly origins: Origin[] = [];
  readonly #place: Place;
  readonly #options: OriginOptions;
  #nextIndex = 0;

  constructor(servers: Servers, options: SiteOptions) {
    this.servers = servers;
    this.name = options.name ?? fresh();
    this.secrets = options.secrets ?? newSecrets();
    this.#place = options.place ?? scratchPlace();
    this.#options = options;
  }

  /** The first origin's client. */
  get client(): OriginClient {
    return this.origins[0].client;
  }

  /** Adds an origin, with `options` laid over the site's, and leaves it to the caller to start. */
  async addOrigin(options: OriginOptions = {}): Promise<Origin> {
    const origin = await prepareOrigin(this.#place, this.#nextIndex++, this.secrets, {
      config: mergeConfigs(this.#baseConfig(), this.#options.config, options.config),
      env: { ...this.#options.env, ...options.env },
    });
    this.origins.push(origin);
    return origin;
  }

  #baseConfig(): Config {
    const { mysql, redis, kafka } = this.servers;
    return mergeConfigs(readConfig(join(import.meta.dirname, "origin.toml")), {
      mysql: { url: `${mysql.url}/${this.name}` },
      redis: { urls: redis.urls, prefix: this.name },
      kafka: kafka && { brokers: [kafka.address], topic: this.name, group: this.name },
      auth: {
        jwt_secrets: [this.secrets.jwt],
        visitor_secrets: [this.secrets.visitor],
        service_tokens: [this.secrets.service],
        admin_tokens: [this.secrets.admin],
      },
    });
  }

  /** Runs SQL in this site's database. */
  sql<T = Row>(statements: string, values?: unknown[]): Promise<T[]> {
    return this.servers.mysql.sql<T>(statements, values, this.name);
  }

  /** Stops the origins and leaves the servers running. */
  stop(): Promise<void> {
    return stopAll(this.origins);
  }
}

/** Creates a site's database, migrates it, and starts its origins. */
export async function startSite(servers: Servers, options: SiteOptions = {}): Promise<Site> {
  const site = new Site(servers, options);
  await servers.mysql.sql("CREATE DATABASE IF NOT EXISTS ??", [site.name]);
  for (let index = 0; index < (options.origins ?? 1); index++) await site.addOrigin();
  const [first] = site.origins;
  if (first) await run([...first.seawall, "migrate"], { env: first.spec.env });
  await Promise.all(site.origins.map((origin) => origin.start()));
  return site;
}
