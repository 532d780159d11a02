import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type Client,
  eventually,
  eventuallyEqual,
  fresh,
  type LikeResult,
  startEdge,
  together,
} from "../../tools/stack/index.ts";
import { LIKED, LIKES } from "./proxy.ts";
import { assertNoCrash, edgeForTest, query, siteForFile, UNLIMITED } from "./rig.ts";

const site = await siteForFile({}, "cluster");
const origin = site.client;

/** Sends a like or an unlike, and closes the connection `afterMs` later, answered or not. */
async function hangUp(edge: Client, post: string, user: string, liked: boolean, afterMs: number) {
  const options = { method: liked ? "PUT" : "DELETE", headers: { authorization: `Bearer ${edge.token(user)}` } };
  const sent = request(`${edge.url}/v1/likes/posts/${post}`, { ...options, agent: false });
  await once(sent.on("error", () => {}).end(), "finish");
  await sleep(afterMs);
  sent.destroy();
}

test("5,000 likes and unlikes, some from clients that hang up, end exactly right in few calls", async (context) => {
  // No proxy here: it would share this process with the crowd, and hold calls up past their deadlines.
  const worker = await startEdge(site, UNLIMITED);
  context.after(() => worker.stop());
  const edge = worker.client;
  const post = fresh();
  const users = Array.from({ length: 2500 }, (_, index) => `user${index}`);
  const endsLiking = (index: number) => index % 3 !== 0;
  const callsBefore = await origin.metric("seawall_edge_like_calls_total");

  await together(
    users.length,
    async (index) => {
      const [user, liked, hangsUp] = [users[index], endsLiking(index), index % 5 === 0];
      assert.equal((await edge.like(post, user)).json<LikeResult>().changed, true);
      // Nobody knows whether an abandoned call was applied, so its client repeats it.
      if (hangsUp) await hangUp(edge, post, user, liked, index % 37);
      const result = (await edge.like(post, user, liked)).json<LikeResult>();
      assert.equal(result.liked, liked);
      if (!hangsUp) assert.equal(result.changed, !liked);
    },
    256,
  );

  const wanted = users.filter((_, index) => endsLiking(index)).toSorted();
  await origin.drain();
  assert.deepEqual(await origin.likers(post), wanted);
  await eventuallyEqual(() => edge.count(post), wanted.length);
  const calls = (await origin.metric("seawall_edge_like_calls_total")) - callsBefore;
  context.diagnostic(`${calls} origin calls`);
  assert.ok(calls > 0 && calls < 1000, `${calls} origin calls`);
  assertNoCrash(worker);
});

test("a batch is answered although the client that opened it has hung up", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, UNLIMITED);
  const statuses = new Set<number>();
  await eventually(async () => {
    const post = fresh();
    const users = Array.from({ length: 20 }, (_, index) => `user${index}`);
    const clients = users.map(() => new AbortController());
    let size = 0;
    // While a batch is on its way, all its clients leave but the one that was started last.
    proxy.intercept = async (call) => {
      const members = users.flatMap((user, index) => (call.text.includes(`"${user}"`) ? [index] : []));
      size = Math.max(size, members.length);
      for (const index of members.slice(0, -1)) clients[index].abort();
      await edge.call("GET", "/");
      return call.forward();
    };
    const replies = await Promise.allSettled(
      users.map((user, index) =>
        edge.call("PUT", `/v1/likes/posts/${post}`, { token: edge.token(user), signal: clients[index].signal }),
      ),
    );
    for (const reply of replies) if (reply.status === "fulfilled") statuses.add(reply.value.status);
    return size > 1;
  });
  assert.deepEqual([...statuses], [200]);
});

test("frantic clicks share calls, and exactly one of them changed something", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, UNLIMITED);
  const post = fresh();
  const results = await together(400, async () => (await edge.like(post, "fan")).json<LikeResult>());
  assert.equal(results.filter((result) => result.changed).length, 1);
  assert.deepEqual(new Set(results.map((result) => result.count)), new Set([1]));
  const calls = proxy.callsFor(LIKES, post);
  assert.ok(calls.length < 400, `${calls.length} origin calls`);
});

test("a like is answered only after the origin has", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const post = fresh();
  const release = proxy.hold(post);
  let answered = false;
  const like = edge.like(post, "fan").finally(() => (answered = true));
  await eventually(() => proxy.callsFor(LIKES, post).length === 1);
  (await edge.like(fresh(), "another")).ok();
  assert.equal(answered, false);
  release();
  assert.deepEqual((await like).json(), { liked: true, changed: true, count: 1 });
});

test("bad input fails alone, in a batch with good likes", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, UNLIMITED);
  const post = fresh();
  const cases: [ns: string, id: string, status: number][] = [
    ["posts", post, 200],
    ["posts", '"'.repeat(512), 200],
    ["undeclared", post, 404],
    ["secret", post, 403],
    ["numbers", post, 400],
    ["posts", "a\0b", 400],
    ["posts", "x".repeat(513), 400],
  ];
  const statuses = await together(cases.length * 60, async (index) => {
    const [ns, id] = cases[index % cases.length];
    return (await edge.like(id, `user${index}`, true, ns)).status;
  });
  assert.deepEqual(
    statuses,
    statuses.map((_, index) => cases[index % cases.length][2]),
  );
  assert.ok(proxy.callsFor(LIKES, "undeclared").some((call) => call.text.includes('"posts"')));
  await origin.drain();
  assert.equal((await origin.likers(post)).length, 60);
});

test("own-like reads are batched, and each viewer gets only their own", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const posts = [fresh(), fresh(), fresh()];
  const users = Array.from({ length: 300 }, (_, index) => `user${index}`);
  for (const [place, post] of posts.entries()) {
    const fans = users.filter((_, index) => index % 3 === place);
    await origin.likeAll(post, fans);
  }
  await together(users.length, async (index) => {
    const reply = await edge.call("GET", `/v1/me/liked/posts?${query(posts)}`, { token: edge.token(users[index]) });
    const liked = Object.fromEntries(posts.map((post, place) => [post, index % 3 === place]));
    assert.deepEqual(reply.json(), { liked });
    assert.equal(reply.headers.get("cache-control"), "private, no-store");
  });
  assert.ok(proxy.callsFor(LIKED, posts[0]).length < users.length);
});

test("an own-like read never takes the answer of a call that started before it", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const post = fresh();
  const [read, released] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  proxy.intercept = async (call) => {
    proxy.intercept = undefined;
    const answer = await call.forward();
    read.resolve();
    await released.promise;
    return answer;
  };
  const early = edge.liked(post, "fan");
  await read.promise;
  (await edge.like(post, "fan")).ok();
  assert.equal(await edge.liked(post, "fan"), true);
  released.resolve();
  assert.equal(await early, false);
});

test("a user's list of likes is passed through with their own token, never the service's", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const [post, token] = [fresh(), edge.token(fresh())];
  (await edge.call("PUT", `/v1/likes/posts/${post}`, { token })).ok();
  await origin.drain();
  const { likes } = (await edge.call("GET", "/v1/me/likes/posts", { token })).json<{ likes: { id: string }[] }>();
  assert.deepEqual(
    likes.map((like) => like.id),
    [post],
  );
  assert.equal(proxy.calls.at(-1)!.headers.authorization, `Bearer ${token}`);
});
