// Choosing a shape in the config.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readConfig } from "../../tools/stack/config.ts";
import { attempt, buildOrigin, call, freePort, HOST, Process, run, scratchPlace } from "../../tools/stack/index.ts";

const binary = await buildOrigin();

async function init(...flags: string[]): Promise<{ folder: string; config: string }> {
  const { folder } = scratchPlace();
  assert.match(await run([binary, "init", ...flags], { cwd: folder }), /^Wrote seawall\.toml\./);
  return { folder, config: join(folder, "seawall.toml") };
}

test("init --embedded and serve make a site, whose file lies beside its config", async (context) => {
  const { folder, config } = await init("--embedded");
  const [listen, admin] = [`${HOST}:${await freePort()}`, `${HOST}:${await freePort()}`];
  const elsewhere = scratchPlace().folder;
  const origin = new Process({
    name: "origin",
    folder,
    cwd: elsewhere,
    command: [binary, "--config", config, "serve"],
    env: { SEAWALL__SERVER__LISTEN: listen, SEAWALL__SERVER__ADMIN_LISTEN: admin },
    ready: async () => (await call("GET", `http://${listen}/readyz`)).ok(),
  });
  context.after(() => origin.stop());
  await origin.start();
  const token = (await run([binary, "token", "ann"], { cwd: folder })).trim();
  const reply = await call("PUT", `http://${listen}/v1/likes/posts/hello`, { token });
  assert.deepEqual(reply.json(), { liked: true, changed: true, count: 1 });
  assert.match(await run([binary, "doctor"], { cwd: folder }), /Found 0 problems and 0 warnings/);

  await origin.stop();
  assert.equal(origin.exitCode, 0);
  assert.doesNotMatch(origin.log(), /"level":"(WARN|ERROR)"/);
  assert.deepEqual(readdirSync(elsewhere), []);
  for (const name of ["seawall.toml", "seawall.db"])
    assert.equal(statSync(join(folder, name)).mode & 0o777, 0o600, name);
});

test("init --embedded writes what init writes, except for the stores", async () => {
  const [plain, embedded] = [await init(), await init("--embedded")].map(({ config }) => {
    const text = readFileSync(config, "utf8");
    assert.doesNotMatch(text, /^#(if|end)/m);
    writeFileSync(config, text.replaceAll(/"[\w-]{43}"/g, '"SECRET"'));
    return { ...readConfig(config) };
  });
  const { mysql, redis, ...common } = plain;
  assert.ok(mysql && redis);
  assert.equal(JSON.stringify(embedded), JSON.stringify({ sqlite: { path: "seawall.db" }, ...common }));
});

test("the embedded settings that are commented out are valid too", async () => {
  const { folder, config } = await init("--embedded");
  writeFileSync(config, readFileSync(config, "utf8").replaceAll(/^# (?=\w+ = |\[)/gm, ""));
  assert.deepEqual(Object.keys(readConfig(config).namespaces as object), ["posts", "goods"]);
  assert.match(await run([binary, "token", "ann"], { cwd: folder }), /^eyJ/);
});

test("a config whose stores make no shape is refused, and no file is made", async () => {
  const { folder } = scratchPlace();
  const [sqlite, nowhere] = ['sqlite.path = "seawall.db"\n', `${HOST}:${await freePort()}`];
  for (const [text, cause] of [
    ["", /\[sqlite\].*\[mysql\]|\[mysql\].*\[sqlite\]/],
    [`${sqlite}mysql.url = "mysql://${nowhere}/seawall"`, /\[sqlite\].*\[mysql\]|\[mysql\].*\[sqlite\]/],
    ["[sqlite]", /sqlite.*path/],
    [`${sqlite}[redis]`, /redis\.urls/],
    [`${sqlite}kafka.brokers = ["${nowhere}"]`, /kafka.*redis/i],
    [`${sqlite}namespaces.goods.source.query = "SELECT id FROM goods WHERE id IN (:ids)"`, /goods\.source.*url/],
  ] as const) {
    writeFileSync(join(folder, "seawall.toml"), text);
    const { status, stderr } = await attempt(["timeout", "20", binary, "serve"], { cwd: folder });
    assert.equal(status, 1, text);
    assert.match(stderr, cause);
    assert.ok(!existsSync(join(folder, "seawall.db")), text);
  }
});

test("doctor makes no file where there is none", async () => {
  const { folder } = await init("--embedded");
  const { stdout, stderr } = await attempt([binary, "doctor"], { cwd: folder });
  assert.match(stdout + stderr, /seawall\.db/);
  assert.deepEqual(readdirSync(folder), ["seawall.toml"]);
});
