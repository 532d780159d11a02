// Rare races that the checker found, each forced here.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { eventuallyEqual, startServers, startSite, together } from "../../tools/stack/index.ts";

const servers = await startServers();
after(() => servers.stop());

test("counts follow the likes of an origin that died holding the outboxes' leases", async (context) => {
  const site = await startSite(servers, { origins: 2 });
  context.after(() => site.stop());
  const [dying, surviving] = site.origins;
  const ids = Array.from({ length: 8 }, (_, index) => `post-${index}`);
  const counts = (): Promise<number[]> => together(ids.length, (index) => surviving.client.count(ids[index]));
  const clickAll = (liked: boolean) => dying.client.batch(ids.map((id) => ({ ns: "posts", id, user: "ann", liked })));
  await clickAll(true);
  await site.client.drain();
  await eventuallyEqual(
    counts,
    ids.map(() => 1),
  );

  for (const state of await servers.redis.keys(`${site.name}:*:outbox-state`)) {
    await servers.redis.command("HSET", state, "leased_until", Date.now() + 600_000);
  }
  await clickAll(false);
  await dying.kill();

  await eventuallyEqual(
    counts,
    ids.map(() => 0),
    10_000,
  );
  assert.equal(await surviving.client.backlog(), ids.length);
});
