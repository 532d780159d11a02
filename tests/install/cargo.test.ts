// Installs the binary in each way that cargo offers, removes the sources, and follows docs/deployment.md with it.

import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { after, test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { readConfig } from "../../tools/stack/config.ts";
import {
  call,
  eventuallyEqual,
  freePort,
  fresh,
  HOST,
  Process,
  ROOT,
  run,
  scratchPlace,
  startMysql,
} from "../../tools/stack/index.ts";
import { createAccount, deployed } from "./rig.ts";

const WORKSPACE = [".gitignore", "Cargo.toml", "Cargo.lock", "LICENSE", "shared", "origin", "edge"];
const CRATES = ["seawall-shared", "seawall-origin"];

const { target_directory: target, packages } = JSON.parse(
  await run(["cargo", "metadata", "--no-deps", "--format-version=1"]),
);
const { version } = packages[0];
const mysql = await startMysql();
after(() => mysql.stop());

/** Unoptimised, and on the dependencies that the checkout has compiled. Returns the binary. */
async function install(...source: string[]): Promise<string> {
  const { folder } = scratchPlace();
  // A packaged crate has no workspace, and so lacks its profile.
  const cheaply = ["--debug", "--target-dir", target, "--config", "profile.dev.debug=false"];
  await run(["cargo", "install", ...source, "--locked", "--root", folder, ...cheaply], {
    env: { CARGO_INCREMENTAL: "0" },
  });
  return join(folder, "bin/seawall");
}

async function runABlog(context: TestContext, seawall: string): Promise<void> {
  const { folder } = scratchPlace();
  const here = { cwd: folder, folder };
  const [name, password, redisPort] = [fresh(), fresh(), await freePort()];
  const [listen, adminListen] = [`${HOST}:${await freePort()}`, `${HOST}:${await freePort()}`];
  await createAccount(mysql, name, name, password);
  const redis = await new Process({
    ...here,
    name: "redis",
    command: ["redis-server", deployed("redis.conf"), "--port", `${redisPort}`],
    ready: () => run(["redis-cli", "-e", "-p", `${redisPort}`, "DBSIZE"]),
  }).start();
  context.after(() => redis.stop());

  await run([seawall, "init"], here);
  const file = join(folder, "seawall.toml");
  const edited = readFileSync(file, "utf8")
    .replace("seawall@127.0.0.1:3306/seawall", `${name}:${password}@${HOST}:${mysql.port}/${name}`)
    .replace("127.0.0.1:6379", `${HOST}:${redisPort}`)
    .replace("127.0.0.1:8080", listen)
    .replace("127.0.0.1:8081", adminListen)
    .replace("visitors = false", "visitors = true");
  writeFileSync(file, edited);
  await run([seawall, "migrate"], here);
  assert.match(await run([seawall, "doctor"], here), /^ok +eviction policy\nok +AOF$[^]*Found 0 problems/m);

  const ready = async () => (await call("GET", `http://${listen}/readyz`)).ok();
  const origin = await new Process({ ...here, name: "origin", command: [seawall, "serve"], ready }).start();
  context.after(() => origin.stop());
  const user = (await run([seawall, "token", "ann"], here)).trim();
  const visitor = (await call("POST", `http://${listen}/v1/visitors`)).json<{ token: string }>().token;
  for (const token of [user, visitor]) (await call("PUT", `http://${listen}/v1/likes/posts/hello`, { token })).ok();

  // With no replica, 200 means that MySQL has committed it.
  const totals = [{ id: "hello", total: 2 }];
  assert.deepEqual(await mysql.sql("SELECT id, SUM(likes) AS total FROM lane_counts GROUP BY id", [], name), totals);
  await eventuallyEqual(() => mysql.sql("SELECT id, total FROM subjects", [], name), totals);
  assert.match((await call("GET", `http://${listen}/v1/button.js`)).ok().text, /seawall-like/);
  assert.match((await call("GET", `http://${adminListen}/`)).ok().text, /dashboard\/main\.js/);
  const [, reader] = (readConfig(file).auth as { admin_tokens: { token: string }[] }).admin_tokens;
  assert.match((await call("GET", `http://${adminListen}/metrics`, reader)).ok().text, /seawall_mysql_up 1/);
}

test("cargo install --git", async (context) => {
  // A repository of its own holds uncommitted changes too, and lets cargo's copy of it be found and removed.
  const name = fresh();
  const repository = join(scratchPlace().folder, name);
  for (const path of WORKSPACE) cpSync(join(ROOT, path), join(repository, path), { recursive: true });
  const git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"] as const;
  for (const command of [["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "--message=Test"]]) {
    await run([...git, ...command]);
  }
  const seawall = await install("--git", pathToFileURL(repository).href, "seawall-origin").finally(() => {
    const copies = globSync(join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), `git/*/${name}-*`));
    for (const sources of [repository, ...copies]) rmSync(sources, { recursive: true });
  });
  await runABlog(context, seawall);
});

test("cargo package", async (context) => {
  const sources = join(scratchPlace().folder, "crates");
  mkdirSync(sources);
  const flags = ["--no-verify", "--allow-dirty", "--locked", "--offline"];
  await run(["cargo", "package", ...CRATES.flatMap((crate) => ["-p", crate]), ...flags]);
  const [shared, origin] = CRATES.map((crate) => join(sources, `${crate}-${version}`));
  for (const crate of CRATES) await run(["tar", "-xf", `${target}/package/${crate}-${version}.crate`, "-C", sources]);
  for (const crate of [shared, origin]) {
    assert.ok(existsSync(join(crate, "LICENSE")), crate);
  }

  // Stands in for a registry that has the shared crate. Only that crate's entry in the lock file changes.
  const patch = ["--config", `patch.crates-io.seawall-shared.path=${JSON.stringify(shared)}`];
  await run(["cargo", "update", "--workspace", "--offline", ...patch], { cwd: origin });
  const seawall = await install("--path", origin, ...patch);
  rmSync(sources, { recursive: true });
  await runABlog(context, seawall);
});
