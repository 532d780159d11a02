// No Docker engine is needed: Compose renders the file, and what it would run is run here on loopback.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import {
  attempt,
  buildOrigin,
  freePort,
  fresh,
  HOST,
  newSecrets,
  OriginClient,
  Process,
  ROOT,
  run,
  scratchPlace,
  startMysql,
} from "../../tools/stack/index.ts";
import { createAccount, deployed } from "./rig.ts";

interface Service {
  command: [string, ...string[]];
  environment: Record<string, string>;
  volumes: { source: string; target: string }[];
}

const { folder } = scratchPlace();
const secrets = newSecrets();
const VARIABLES = {
  MYSQL_PASSWORD: fresh(),
  REDIS_PASSWORD: fresh(),
  JWT_SECRETS: secrets.jwt,
  VISITOR_SECRETS: secrets.visitor,
  SERVICE_TOKENS: secrets.service,
  ADMIN_TOKENS: secrets.admin,
};
const dockerfile = readFileSync(deployed("Dockerfile"), "utf8");

function render(variables: Record<string, string>) {
  const file = join(folder, "env");
  const lines = Object.entries(variables).map(([name, value]) => `${name}=${value}\n`);
  writeFileSync(file, lines.join(""));
  return attempt(["docker-compose", "--file", deployed("compose.yaml"), "--env-file", file, "config", "--format=json"]);
}

test("Compose refuses to go on without any one of the secrets", async () => {
  for (const name of Object.keys(VARIABLES)) {
    const { status, stderr } = await render({ ...VARIABLES, [name]: "" });
    assert.notEqual(status, 0);
    assert.match(stderr, new RegExp(`required variable ${name} is missing`));
  }
});

test("the services, with the settings that Compose gives them, take a like", async (context) => {
  const { status, stdout, stderr } = await render(VARIABLES);
  assert.deepEqual([status, stderr], [0, ""]);
  const { origin, migrate, redis, mysql }: Record<string, Service> = JSON.parse(stdout).services;
  const hostPath = ({ volumes }: Service, path: string) => volumes.find(({ target }) => target === path)?.source ?? "";
  const [redisPort, port, adminPort] = [await freePort(), await freePort(), await freePort()];

  const database = await startMysql();
  context.after(() => database.stop());
  const { MYSQL_DATABASE, MYSQL_USER, MYSQL_PASSWORD } = mysql.environment;
  await createAccount(database, MYSQL_DATABASE, MYSQL_USER, MYSQL_PASSWORD);

  const [program, config, ...flags] = redis.command.map((word) => word.replace("0.0.0.0", HOST));
  const ping = ["redis-cli", "-p", `${redisPort}`, "PING"] as const;
  const cache = await new Process({
    name: "redis",
    folder,
    cwd: folder,
    command: [program, hostPath(redis, config), ...flags, "--port", `${redisPort}`],
    ready: async () => (await run(ping)).startsWith("NOAUTH"),
  }).start();
  context.after(() => cache.stop());

  const settings = JSON.stringify(origin.environment)
    .replace("@mysql:3306", `@${HOST}:${database.port}`)
    .replace("@redis:6379", `@${HOST}:${redisPort}`);
  const env = {
    ...JSON.parse(settings),
    SEAWALL_CONFIG: hostPath(origin, /SEAWALL_CONFIG=(\S+)/.exec(dockerfile)?.[1] ?? ""),
    SEAWALL__SERVER__LISTEN: `${HOST}:${port}`,
    SEAWALL__SERVER__ADMIN_LISTEN: `${HOST}:${adminPort}`,
  };
  const seawall = await buildOrigin();
  await run([seawall, ...migrate.command], { env });
  const client = new OriginClient(`http://${HOST}:${port}`, `http://${HOST}:${adminPort}`, secrets);
  const ready = async () => (await client.call("GET", "/readyz")).ok();
  const server = await new Process({ name: "origin", folder, env, command: [seawall, "serve"], ready }).start();
  context.after(() => server.stop());

  (await client.like("a", "ann")).ok();
  await client.drain();
  assert.deepEqual(await client.likers("a"), ["ann"]);
});

test("the Dockerfile copies a workspace that cargo can read, and builds it with the pinned Rust", async () => {
  const stage = join(folder, "stage");
  const admitted = readFileSync(deployed("Dockerfile.dockerignore"), "utf8").match(/(?<=^!).+/gm) ?? [];
  const copied = [...dockerfile.matchAll(/^COPY (?!--from)(.+) \S+$/gm)].flatMap(([, names]) => names.split(" "));
  for (const path of admitted.filter((each) => copied.includes(each.split("/")[0]))) {
    mkdirSync(dirname(join(stage, path)), { recursive: true });
    cpSync(join(ROOT, path), join(stage, path), { recursive: true });
  }
  const packages = await run(["cargo", "tree", "--locked", "--offline", "-p", "seawall-origin"], { cwd: stage });
  assert.match(packages, /seawall-shared/);

  const pinned = /rust=(\d+\.\d+)/.exec(readFileSync(join(ROOT, "environment.yml"), "utf8"))?.[1];
  assert.equal(/^FROM rust:([\d.]+)/m.exec(dockerfile)?.[1], pinned);
});
