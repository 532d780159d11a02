// `./x bench overload` measures the throughput. These tests force the refusals.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertUnavailable } from "../edge/rig.ts";
import {
  eventually,
  fresh,
  type Reply,
  serversForFile,
  type Site,
  together,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { assertConverged, assertNoWaiting, likeAll, siteForTest, users } from "./rig.ts";

const BATCH = 1000;
/** The queue, and the four batches that may be under way; each closes with the request that fills it. */
const MOST_HELD = 33 * BATCH + 4 * 9 * BATCH;

const servers = await serversForFile("single");

function sendBatch(site: Site, id: string): Promise<Reply> {
  return site.client.service("/v1/batch/likes", {
    ops: users(BATCH).map((user) => ({ ns: "posts", id, user, liked: true })),
  });
}

test("a full queue refuses at once, applies nothing that it refused, and recovers", async (context) => {
  // Until this timeout no breaker opens, so a frozen Redis is only slow, and the queue cannot move.
  const site = await siteForTest(context, servers, { config: { redis: { timeout: "10s" } } });
  const refusedPost = fresh();
  await whileFrozen(servers.redis.nodes, async () => {
    const flood = Array.from({ length: 80 }, () => sendBatch(site, "flood"));
    await Promise.any(flood.map(async (reply) => assertUnavailable(await reply)));
    for (const send of [() => sendBatch(site, refusedPost), () => site.client.like(refusedPost, fresh())]) {
      await assertNoWaiting(async () => {
        const reply = await send();
        assertUnavailable(reply);
        assert.equal(reply.detail, "the origin has too many likes waiting");
      });
    }
    await assertNoWaiting(async () => (await site.client.call("GET", "/readyz")).ok());

    const taken = (await Promise.all(flood)).filter((reply) => reply.status === 200);
    assert.ok(taken.length * BATCH >= 32_768 && taken.length * BATCH <= MOST_HELD, `${taken.length} batches`);
    for (const reply of taken) assert.doesNotMatch(reply.text, /"liked"/);
  });

  await likeAll(site.client, refusedPost, ["alice"]);
  await assertConverged(site, refusedPost, ["alice"]);
  // Those whose callers had given up were dropped from the queue, and not worked off.
  assert.ok((await site.client.likers("flood")).length <= MOST_HELD - 33 * BATCH);
});

test("a user who clicks too fast gets 429, and nobody else does", async (context) => {
  const limits = { likes_per_user: { count: 5, per: "1h" } };
  const site = await siteForTest(context, servers, { config: { limits } });
  const replies = await together(20, () => site.client.like("post", "frantic"));
  const refused = replies.filter((reply) => reply.status === 429);
  assert.equal(refused.length, 15);
  for (const reply of refused) assert.ok(Number(reply.headers.get("retry-after")) > 0);
  await eventually(async () => (await site.client.like("post", "calm")).ok());
});
