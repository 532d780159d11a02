// The shapes that lack MySQL or Redis. The other folders test the shape that has both.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, serversForFile, whileFrozen } from "../../tools/stack/index.ts";
import { siteForTest } from "../origin/rig.ts";
import { describeShape } from "./behaviour.ts";
import { promptRefusal } from "./rig.ts";

const servers = await serversForFile("single");

describeShape("embedded", servers, { database: "sqlite", redis: false });
describeShape("MySQL with no Redis", servers, { database: "mysql", redis: false, origins: 2 });
describeShape("SQLite with Redis", servers, { database: "sqlite", config: { redis: { timeout: "5s" } } });

test("with no Redis and MySQL frozen, likes are refused promptly and counts are stale or unknown", async (context) => {
  const { client } = await siteForTest(context, servers, { redis: false });
  await client.likeAll("a", ["ann", "bob"]);
  assert.equal(await client.count("a"), 2);
  await whileFrozen([servers.mysql], async () => {
    await Promise.all([
      promptRefusal(() => client.like("a", "cy")),
      promptRefusal(() => client.call("GET", "/v1/counts/posts/never-read")),
    ]);
    await eventually(async () => {
      const reply = await client.call("GET", "/v1/counts/posts/a");
      assert.deepEqual(reply.json(), { count: 2 });
      assert.match(reply.headers.get("cache-status") ?? "", /ttl=-/);
    });
    await eventuallyEqual(async () => (await client.call("GET", "/readyz")).status, 503);
  });
  // The like that was refused may still be on its way, and must not undo this.
  await eventually(async () => (await client.like("a", "cy", false)).ok());
  await client.drain();
  assert.deepEqual(await client.likers("a"), ["ann", "bob"]);
});
