import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Failure, ROOT, type Stack, startStack, userToken, WATCHED_SHOP } from "../../stack/index.ts";
import { TOOLCHAIN_BIN } from "../../stack/paths.ts";
import { openDevFolder, writeJson } from "../dev-folder.ts";
import { choiceFlag, integerFlag } from "../flags.ts";
import { DEMO_NAMESPACES, seedDemo } from "../seed-demo.ts";

const MOST_ORIGINS = 16;
const SAMPLE_TOKEN_SECONDS = 7 * 24 * 3600;
const KAFKA_TOPIC = "like_events";
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export const help = `Runs MySQL, Redis, the origin and the Worker on this machine until Ctrl-C.

  --dir DIR             where data, logs and stack.json live (.stack)
  --port N              the edge's port (8787); 0 picks free ports for everything
  --origins N           how many origins (1)
  --ack database        answers a like only once the database has it (replica)
  --database NAME       sqlite (one origin), mariadb, or vitess (two shards) in place of MySQL (mysql)
  --redis single|none   one Redis, or none, in place of a cluster of six (cluster)
  --valkey              Valkey in place of Redis
  --watch               follows shop.goods in the binary log, so that plain SQL changes its items
  --kafka               puts Apache Kafka between Redis and the database`;

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: {
      dir: { type: "string", default: join(ROOT, ".stack") },
      port: { type: "string", default: "8787" },
      origins: { type: "string", default: "1" },
      ack: { type: "string", default: "replica" },
      database: { type: "string", default: "mysql" },
      redis: { type: "string", default: "cluster" },
      valkey: { type: "boolean", default: false },
      watch: { type: "boolean", default: false },
      kafka: { type: "boolean", default: false },
    },
  });
  const port = integerFlag("port", values.port, 0, 65_535);
  const origins = integerFlag("origins", values.origins, 1, MOST_ORIGINS);
  const ack = choiceFlag("ack", values.ack, ["replica", "database"]);
  const database = choiceFlag("database", values.database, ["mysql", "mariadb", "sqlite", "vitess"]);
  const redis = choiceFlag("redis", values.redis, ["cluster", "single", "none"]);
  if (database === "sqlite" && origins > 1) {
    throw new Failure(`a SQLite file serves one origin; drop --origins ${origins}, or use --database mysql`);
  }
  for (const flag of ["kafka", "valkey"] as const) {
    if (values[flag] && redis === "none") throw new Failure(`--${flag} needs Redis; drop it, or drop --redis none`);
  }
  if (values.watch && (database === "sqlite" || database === "vitess")) {
    throw new Failure(`--watch needs a binary log; drop it, or drop --database ${database}`);
  }

  const place = await openDevFolder(values.dir, port, { database, redis, valkey: values.valkey });
  const stackFile = join(place.folder, "stack.json");
  rmSync(stackFile, { force: true });
  // Until the handlers below are set, a signal ends this process, and its children with it.
  const stack = await startStack({
    place,
    ...(database === "sqlite" ? { database } : { mysqlEngine: database }),
    redis: redis !== "none" && redis,
    redisEngine: values.valkey ? "valkey" : "redis",
    kafka: values.kafka,
    origins,
    name: "seawall",
    secrets: place.secrets,
    config: {
      server: { demo: true },
      namespaces: { ...DEMO_NAMESPACES, ...(values.watch && WATCHED_SHOP) },
      log: { format: "text" },
      likes: { ack },
      kafka: values.kafka ? { topic: KAFKA_TOPIC } : undefined,
    },
    edge: { runtime: "wrangler", vars: { DEMO: "true" } },
    progress: (step) => console.log(`[${process.uptime().toFixed(1).padStart(5)} s] ${step}`),
  });
  for (const child of stack.processes()) {
    child.on("died", (cause) => console.log(`${child.name} ended (${cause}); the rest goes on. See ${child.logFile}`));
  }
  await seedDemo(stack.site.client);

  const stopAsked = stopSignal();
  writeJson(stackFile, describe(stack));
  console.log(welcome(stack, place.folder));
  await stopAsked;
  rmSync(stackFile, { force: true });
  console.log("\nStopping");
  await stack.stop();
}

/** Keeps this process alive until it is told to stop. A second signal of the same kind ends it at once. */
async function stopSignal(): Promise<void> {
  const keepAlive = setInterval(() => {}, 60_000);
  await new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.once(signal, resolve);
  });
  clearInterval(keepAlive);
}

/** The contents of stack.json. */
export function describe({ edge, site, redis, mysql, kafka }: Stack): object {
  return {
    edge: edge.url,
    origins: site.origins.map(({ url, adminUrl, pid }) => ({ url, admin_url: adminUrl, pid })),
    redis: redis?.nodes.map(({ port, pid }) => ({ port, pid })) ?? [],
    mysql: mysql ? { port: mysql.port, pid: mysql.pid, user: "root", password: "" } : null,
    kafka: kafka && { port: kafka.port, pid: kafka.pid },
    jwt_secret: site.secrets.jwt,
    service_token: site.secrets.service,
    admin_token: site.secrets.admin,
    bin: TOOLCHAIN_BIN,
    seawall: site.origins[0].seawall,
  };
}

function welcome({ edge, site, redis, mysql, kafka }: Stack, folder: string): string {
  const token = userToken("alice", site.secrets.jwt, SAMPLE_TOKEN_SECONDS);
  const stores = [
    redis && `Redis    ${redis.urls[0]} (${redis.mode})`,
    mysql ? `MySQL    ${mysql.url}/${site.name}` : `SQLite   ${site.sqliteFile}`,
    kafka && `Kafka    ${kafka.address} (topic ${KAFKA_TOPIC})`,
  ];
  return `
Seawall is ready after ${process.uptime().toFixed(1)} s. Ctrl-C stops it.

  Edge     ${edge.url}
  Origin   ${site.origins.map((origin) => origin.url).join(" ")}
  Admin    ${site.origins.map((origin) => origin.adminUrl).join(" ")}
  ${stores.filter(Boolean).join("\n  ")}
  Folder   ${folder} (logs, and the tokens in stack.json)

Open these, then run ./x surge to see a post go viral:

  Demo       ${edge.url}/demo
  Dashboard  ${site.origins[0].adminUrl}/#token=${site.secrets.admin}

Like a post as the user alice:

  curl -X PUT -H 'Authorization: Bearer ${token}' ${edge.url}/v1/likes/posts/hello`;
}
