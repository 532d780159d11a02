import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { eventually, fresh, OriginClient, Process, scratchPlace } from "../../tools/stack/index.ts";
import { kafkaReady, PATIENCE_MS } from "./rig.ts";

test("./x dev --kafka sends likes through a broker, and stops it", async () => {
  const { folder } = scratchPlace();
  const stackFile = join(folder, "stack.json");
  const command = ["./x", "dev", "--kafka", "--dir", folder, "--port", "0"] as const;
  const dev = await new Process({ name: "dev", folder, command, ready: async () => existsSync(stackFile) }).start();
  const stack = JSON.parse(readFileSync(stackFile, "utf8"));
  const secrets = { jwt: stack.jwt_secret, service: stack.service_token, admin: stack.admin_token, visitor: "" };
  const client = new OriginClient(stack.edge, stack.origins[0].admin_url, secrets);

  await kafkaReady(client);
  await client.drain(PATIENCE_MS);
  const consumed = () => client.metric("seawall_kafka_consumed_total");
  const before = await consumed();
  await eventually(async () => (await client.like("hello", fresh())).ok() && (await consumed()) > before, PATIENCE_MS);
  assert.notDeepEqual(await client.likers("hello"), []);

  await dev.stop();
  await eventually(() => !existsSync(`/proc/${stack.kafka.pid}`));
});
