import { join } from "node:path";
import { run } from "./child.ts";
import type { OriginClient } from "./client.ts";
import { type Config, mergeConfigs, readConfig } from "./config.ts";
import { Failure } from "./failure.ts";
import type { MysqlServer, Row } from "./mysql.ts";
import { type Origin, type OriginOptions, prepareOrigin } from "./origin.ts";
import { type Place, scratchPlace } from "./place.ts";
import { stopAll } from "./process.ts";
import { fresh, newSecrets, type Secrets } from "./secrets.ts";
import type { Database, Servers } from "./servers.ts";
import { sqliteSql } from "./sqlite.ts";

export interface SiteOptions extends OriginOptions {
  /** MySQL by default, if the servers have it. */
  database?: Database;
  /** Whether to use Redis, and Kafka behind it. By default the site does, if the servers have it. */
  redis?: boolean;
  /** How many origins to start: 1 by default. With 0 the database is left without tables. */
  origins?: number;
  /** Names the database, the Redis keys, and the Kafka topic and group: a fresh one by default. */
  name?: string;
  secrets?: Secrets;
  place?: Place;
}

/** Origins that share a database, a Redis prefix and secrets, apart from other sites on the same servers. */
export class Site {
  readonly database: Database;
  readonly usesRedis: boolean;
  readonly name: string;
  readonly secrets: Secrets;
  readonly origins: Origin[] = [];
  readonly #servers: Partial<Servers>;
  readonly #place: Place;
  readonly #options: OriginOptions;
  #nextIndex = 0;

  constructor(servers: Partial<Servers>, options: SiteOptions) {
    this.database = options.database ?? (servers.mysql ? "mysql" : "sqlite");
    this.usesRedis = options.redis ?? servers.redis !== undefined;
    if (this.database === "mysql" && !servers.mysql) throw new Failure("the site needs MySQL, which was not started");
    if (this.usesRedis && !servers.redis) throw new Failure("the site needs Redis, which was not started");
    this.#servers = servers;
    this.name = options.name ?? fresh();
    this.secrets = options.secrets ?? newSecrets();
    this.#place = options.place ?? scratchPlace();
    this.#options = options;
  }

  /** The servers that the site was given, whether or not it uses them. Throws unless MySQL and Redis are among them. */
  get servers(): Servers {
    if (this.#servers.mysql && this.#servers.redis) return this.#servers as Servers;
    throw new Failure("this site was not given both MySQL and Redis");
  }

  /** Where the site's data is, if it is on SQLite. */
  get sqliteFile(): string {
    return join(this.#place.folder, `${this.name}.db`);
  }

  get #mysql(): MysqlServer | undefined {
    return this.database === "mysql" ? this.#servers.mysql : undefined;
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
      binary: options.binary ?? this.#options.binary,
    });
    this.origins.push(origin);
    return origin;
  }

  #baseConfig(): Config {
    const { redis, kafka } = this.usesRedis ? this.#servers : {};
    const ledger = this.#mysql
      ? { mysql: { url: `${this.#mysql.url}/${this.name}` } }
      : { sqlite: { path: this.sqliteFile }, namespaces: { goods: { source: undefined } } };
    return mergeConfigs(readConfig(join(import.meta.dirname, "origin.toml")), ledger, {
      redis: redis && { urls: redis.urls, prefix: this.name },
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
  async sql<T = Row>(statements: string, values?: unknown[]): Promise<T[]> {
    return this.#mysql?.sql<T>(statements, values, this.name) ?? sqliteSql<T>(this.sqliteFile, statements, values);
  }

  /** Stops the origins and leaves the servers running. */
  stop(): Promise<void> {
    return stopAll(this.origins);
  }
}

/** Creates a site's database, migrates it, and starts its origins. With `{}` for servers, the site is embedded. */
export async function startSite(servers: Partial<Servers>, options: SiteOptions = {}): Promise<Site> {
  const site = new Site(servers, options);
  if (site.database === "mysql") await servers.mysql?.createDatabase(site.name);
  for (let index = 0; index < (options.origins ?? 1); index++) await site.addOrigin();
  const [first] = site.origins;
  if (first) await run([...first.seawall, "migrate"], { env: first.spec.env });
  await Promise.all(site.origins.map((origin) => origin.start()));
  return site;
}
