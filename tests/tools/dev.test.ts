import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  attempt,
  call,
  eventually,
  eventuallyEqual,
  freePort,
  Process,
  scratchPlace,
  userToken,
} from "../../tools/stack/index.ts";

async function refusal(...flags: string[]) {
  const { status, stderr } = await attempt(["./x", "dev", ...flags]);
  assert.equal(status, 1);
  assert.equal(stderr.trim().split("\n").length, 1, stderr);
  return stderr;
}

test("a bad flag is refused in one line that names it", async () => {
  assert.match(await refusal("--prot", "1"), /--prot/);
  assert.match(await refusal("--port", "65536"), /--port must be a whole number/);
  assert.match(await refusal("--origins", "0"), /--origins must be a whole number/);
  assert.match(await refusal("--ack", "disk"), /--ack must be replica or database/);
  assert.match(await refusal("--redis", "two"), /--redis must be cluster, single, or none/);
  assert.match(await refusal("--database", "oracle"), /--database must be mysql, mariadb, sqlite, or vitess/);
});

test("flags that make no shape together are refused", async () => {
  assert.match(await refusal("--database", "sqlite", "--origins", "2"), /a SQLite file serves one origin/);
  assert.match(await refusal("--redis", "none", "--kafka"), /--kafka needs Redis/);
});

test("a port in use is refused", async () => {
  const port = await freePort();
  assert.match(await refusal("--dir", scratchPlace().folder, "--port", `${port}`), RegExp(`port ${port} .* in use`));
});

test("the stack serves, outlives a child, stops whole, and returns with its data", async () => {
  const { folder } = scratchPlace();
  const flags = ["--dir", folder, "--port", "0"];
  const stackFile = join(folder, "stack.json");
  const readStack = () => JSON.parse(readFileSync(stackFile, "utf8"));
  const dev = new Process({
    name: "dev",
    folder,
    command: ["./x", "dev", ...flags],
    ready: async () => existsSync(stackFile),
  });
  await dev.start();
  const first = readStack();

  const [, token, url] = await eventually(
    () => /curl -X PUT .*Bearer (\S+)' (\S+)/.exec(dev.log()) ?? assert.fail("no curl line"),
  );
  assert.deepEqual((await call("PUT", url, { token })).json(), { liked: true, changed: true, count: 1 });
  assert.ok(dev.log().includes(`${first.edge}/demo`));
  assert.ok(dev.log().includes(`${first.origins[0].admin_url}/#token=${first.admin_token}`));
  assert.equal((await call("GET", `${first.edge}/v1/items/posts/demo-feed`)).status, 200);
  assert.match(await refusal(...flags), /another \.\/x dev is using/);

  process.kill(first.redis[5].pid, "SIGKILL");
  await eventually(() => dev.log().includes("redis-5 ended"));
  process.kill(first.mysql.pid, "SIGSTOP");
  await dev.stop();
  assert.equal(dev.exitCode, 0);
  for (const { pid } of [...first.origins, ...first.redis, first.mysql]) assert.ok(!existsSync(`/proc/${pid}`));
  assert.match(await refusal(...flags, "--redis", "single"), /holds data of --redis cluster/);

  await dev.start();
  const withoutPids = (stack: object) => JSON.stringify(stack, (key, value) => (key === "pid" ? undefined : value));
  assert.equal(withoutPids(readStack()), withoutPids(first));
  await eventuallyEqual(async () => (await call("GET", `${first.edge}/v1/counts/posts/hello`)).json(), { count: 1 });
  await dev.stop();
});

test("the embedded shape starts no store, and its folder keeps that shape", async () => {
  const { folder } = scratchPlace();
  const flags = ["--dir", folder, "--port", "0", "--redis", "none"];
  const stackFile = join(folder, "stack.json");
  const command = ["./x", "dev", ...flags, "--database", "sqlite"] as const;
  const dev = await new Process({ name: "dev", folder, command, ready: async () => existsSync(stackFile) }).start();
  const { edge, redis, mysql, jwt_secret: secret } = JSON.parse(readFileSync(stackFile, "utf8"));
  assert.deepEqual({ redis, mysql }, { redis: [], mysql: null });
  assert.deepEqual(globSync(["*.db", "mysql*", "redis*"], { cwd: folder }), ["seawall.db"]);

  const reply = await call("PUT", `${edge}/v1/likes/goods/kettle`, { token: userToken("alice", secret) });
  assert.deepEqual(reply.json(), { liked: true, changed: true, count: 1 });
  await dev.stop();
  assert.equal(dev.exitCode, 0);
  assert.match(await refusal(...flags), /holds data of --database sqlite/);
});
