import assert from "node:assert/strict";
import { test } from "node:test";
import { REDIS_ENGINES } from "../../tools/stack/engines.ts";
import { freePort, HOST, scratchPlace, serversForFile } from "../../tools/stack/index.ts";
import { RedisNode } from "../../tools/stack/redis-node.ts";
import { refusalOf, siteForTest } from "../origin/rig.ts";
import { testSourceRows } from "../origin/source-rows.ts";
import { describeShape } from "../shapes/behaviour.ts";

const servers = await serversForFile("single", { mysqlEngine: "mysql-8.0.19", redisEngine: "redis-7.0" });

describeShape("MySQL 8.0.19 with Redis 7.0", servers, { origins: 2, config: { redis: { timeout: "5s" } } });
testSourceRows(servers);

test("an older Redis is refused by name, at the start and by the doctor", async (context) => {
  // It does not know all that the other nodes are configured with.
  const command = [...(await REDIS_ENGINES["redis-6.2"]()), "--bind", HOST] as const;
  const old = await new RedisNode("old", scratchPlace().folder, await freePort(), undefined, command).start();
  context.after(() => old.kill());
  const site = await siteForTest(context, servers);
  const named = /the server is Redis 6\.2\.\d+, and Seawall needs Redis 7\.0 or later/;
  assert.match(await refusalOf(site, { redis: { urls: [old.url] } }), named);
  assert.match((await site.origins[1].cli("doctor")).stdout, named);
});
