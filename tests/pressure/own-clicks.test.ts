import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import {
  type Client,
  eventually,
  eventuallyEqual,
  fresh,
  serversForFile,
  type Site,
  startEdge,
  whileFrozen,
} from "../../tools/stack/index.ts";
import { assertConverged, headOf, keysOf, likedPost, siteForTest, whileLocked } from "../faults/rig.ts";

const servers = await serversForFile("cluster");

/** The two ways to a site's first origin. */
const DOORS = Object.entries({
  "an origin": async (_: TestContext, site: Site): Promise<Client> => site.client,
  "the Worker": async (context: TestContext, site: Site): Promise<Client> => {
    const edge = await startEdge({ origins: [site.origins[0]], secrets: site.secrets });
    context.after(() => edge.kill());
    return edge.client;
  },
});

for (const [name, open] of DOORS) {
  test(`a count that is read from ${name} straight after a like or an unlike includes it`, async (context) => {
    const door = await open(context, await siteForTest(context, servers));
    for (const isCached of [false, true]) {
      const id = fresh();
      if (isCached) assert.equal(await door.count(id), 0);
      for (const [user, liked, count] of [
        ["ann", true, 1],
        ["bob", true, 2],
        ["ann", false, 1],
      ] as const) {
        (await door.like(id, user, liked)).ok();
        assert.equal(await door.count(id), count);
      }
    }
  });

  test(`a like whose client hung up on ${name} does not undo a later unlike`, async (context) => {
    const site = await siteForTest(context, servers, { origins: 2 });
    const [door, [first, second], id] = [await open(context, site), site.origins, fresh()];
    await whileLocked(site, "likes WRITE, lane_counts", async () => {
      const hangUp = new AbortController();
      const like = door.call("PUT", `/v1/likes/posts/${id}`, { token: door.token("ann"), signal: hangUp.signal });
      // The like has been stamped, and waits for its slice to be loaded.
      await eventually(async () => (await keysOf(site, "h", id)).length > 0);
      first.freeze();
      hangUp.abort();
      await like.catch(() => {});
    });
    await whileFrozen([first], async () => (await second.client.like(id, "ann", false)).ok());

    await eventually(async () => (await headOf(site, id)).revision >= 2);
    await assertConverged(site, id, []);
    assert.equal(await site.client.liked(id, "ann"), false);
  });
}

/** A viewer likes and unlikes through the second origin, and reads a page from the first before and after each. */
async function assertPagesAgree(site: Site, id: string, likes: number): Promise<void> {
  const page = async () => {
    const reply = await site.client.service("/v1/batch/read", { ns: "posts", ids: [id], user: "ann" });
    const { liked, counts } = reply.json<{ liked: Record<string, boolean>; counts: Record<string, number> }>();
    return { liked: liked[id], count: counts[id] };
  };
  await eventuallyEqual(page, { liked: false, count: likes });
  for (const liked of [true, false]) {
    const wanted = { liked, count: likes + Number(liked) };
    assert.deepEqual((await site.origins[1].client.like(id, "ann", liked)).json(), { ...wanted, changed: true });
    assert.deepEqual(await page(), wanted);
  }
}

for (const [shape, options] of Object.entries({ "with Redis": {}, "with no Redis": { redis: false } })) {
  test(`a feed page counts the viewer's click through another origin, ${shape}`, async (context) => {
    const site = await siteForTest(context, servers, { ...options, origins: 2 });
    const { id, likers } = await likedPost(site);
    await eventuallyEqual(() => site.origins[1].client.count(id), likers.length);
    await assertPagesAgree(site, id, likers.length);
  });
}

test("a feed page counts the viewer's click on a large subject that Redis has not loaded", async (context) => {
  const site = await siteForTest(context, servers, { origins: 2, config: { likes: { lanes: 1 } } });
  await site.sql(`
    INSERT INTO likes (ns, id, lane, visitor, user, version, liked, liked_at)
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
    SELECT 'posts', 'large', 0, FALSE, CONCAT('u', n), 1, TRUE, 1 FROM numbers;
    INSERT INTO lane_counts (ns, id, lane, likes, members, revision) VALUES ('posts', 'large', 0, 1000, 1000, 1)`);
  await assertPagesAgree(site, "large", 1000);
  assert.equal((await headOf(site, "large")).loaded, false);
});
