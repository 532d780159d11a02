import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import {
  eventually,
  freePort,
  HOST,
  Process,
  run,
  scratchPlace,
  startRedis,
  startRedisNode,
} from "../../tools/stack/index.ts";
import { tryReservePort } from "../../tools/stack/ports.ts";

function script(body: string) {
  const imports = 'import * as stack from "./tools/stack/index.ts"; import * as ports from "./tools/stack/ports.ts";';
  return ["node", "--input-type=module", "-e", imports + body] as const;
}

function ended(pid: number) {
  const path = `/proc/${pid}/status`;
  // In a container, nothing may collect a dead process whose parent is gone.
  return !existsSync(path) || /^State:\s+Z/m.test(readFileSync(path, "utf8"));
}

test("a frozen server and its folder go when their owner is killed", async () => {
  const owner: Process = new Process({
    name: "owner",
    folder: scratchPlace().folder,
    env: { SEAWALL_KEEP: "" },
    command: script(`
      const place = stack.scratchPlace();
      const node = await stack.startRedisNode(place, 0, false);
      node.freeze();
      console.log(JSON.stringify({ pid: node.pid, folder: place.folder }));
      setInterval(() => {}, 1000);`),
    ready: async () => JSON.parse(owner.log()),
  });
  await owner.start();
  const { pid, folder } = JSON.parse(owner.log());
  assert.ok(!ended(pid) && existsSync(folder));
  await owner.kill();
  await eventually(() => ended(pid) && !existsSync(folder));
});

test("a frozen server stops cleanly, and starts again with its data", async () => {
  const redis = await startRedis("single");
  const [node] = redis.nodes;
  await node.command("SET", "tide", "high");
  node.freeze();
  await node.stop();
  assert.equal(node.exitCode, 0);
  await node.start();
  assert.equal(await redis.command("GET", "tide"), "high");
  await redis.stop();
});

test("a server that cannot start is reported with its log", async () => {
  await assert.rejects(startRedisNode(scratchPlace(), 0, false, ["--no-such", "1"]), /redis-0 ended.*no-such/s);
});

test("a port is given to nobody else while it is reserved or in use", async () => {
  const reserved = await freePort();
  assert.equal(await run(script(`process.stdout.write(String(await ports.tryReservePort(${reserved})))`)), "false");

  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, HOST, resolve));
  const { port } = server.address() as { port: number };
  assert.equal(await tryReservePort(port), false);
  await new Promise((resolve) => server.close(resolve));
  assert.equal(await tryReservePort(port), true);
});
