import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, fresh, together } from "../../tools/stack/index.ts";
import { COUNTS, LIKES } from "./proxy.ts";
import { edgeForTest, isStale, query, readCount, siteForFile, UNLIMITED } from "./rig.ts";

const site = await siteForFile({ namespaces: { hidden: { counts: "service" } } });

test("a cached count follows each like and unlike at once, without a call for each", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, UNLIMITED);
  const post = fresh();
  assert.equal(await edge.count(post), 0);
  const started = performance.now();
  for (let index = 0; index < 40; index++) {
    (await edge.like(post, `user${index % 20}`, index < 20)).ok();
    const counts = (await edge.call("GET", `/v1/counts/posts?${query([post])}`)).json();
    assert.deepEqual(counts, { counts: { [post]: index < 20 ? index + 1 : 39 - index } });
  }
  const [calls, refreshes] = [proxy.callsFor(COUNTS, post).length, (performance.now() - started) / 350];
  assert.ok(calls <= 2 + refreshes, `${calls} calls`);
});

const REPLIES = {
  "has a count": () => {},
  "has no count": (answer: { text: string }) => (answer.text = answer.text.replace(/"count":\d+/, '"count":null')),
  "has a count of no known age": (answer: { headers: Record<string, string> }) =>
    delete answer.headers["seawall-count-age-ms"],
};

for (const [kind, change] of Object.entries(REPLIES)) {
  test(`a load from before a like whose reply ${kind} does not hide it`, async (context) => {
    const { edge, proxy } = await edgeForTest(context, site);
    const post = fresh();
    const [loaded, released] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    proxy.intercept = async (call) => {
      const answer = await call.forward();
      if (call.path === LIKES) change(answer);
      if (call === proxy.calls[0]) {
        loaded.resolve();
        await released.promise;
      }
      return answer;
    };
    const early = edge.count(post);
    await loaded.promise;
    (await edge.like(post, "fan")).ok();
    assert.equal(await edge.count(post), 1);
    released.resolve();
    await early;
    assert.equal(await edge.count(post), 1);
  });
}

test("batches that overlap are both counted, though neither reply has the other's like", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const post = fresh();
  assert.equal(await edge.count(post), 0);
  const release = proxy.hold("slow");
  const slow = edge.like(post, "slow");
  await eventually(() => site.client.liked(post, "slow"));
  (await edge.like(post, "quick")).ok();
  release();
  (await slow).ok();
  assert.equal(await edge.count(post), 2);
});

test("in a crowd, every read has every like acknowledged before it, for at most a call a batch", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site, UNLIMITED);
  const post = fresh();
  let [sent, acknowledged] = [0, 0];
  await together(600, async (index) => {
    sent++;
    (await edge.like(post, `user${index}`)).ok();
    const least = ++acknowledged;
    const count = await edge.count(post);
    assert.ok(least <= count && count <= sent, `${count} is not in ${least}..${sent}`);
  });
  const [reads, batches] = [COUNTS, LIKES].map((path) => proxy.callsFor(path, post).length);
  context.diagnostic(`${reads} calls for counts, ${batches} for likes`);
  assert.ok(reads <= batches + 10 && reads < 300);
});

test("the count in a like's reply is served no longer than the bound", async (context) => {
  const { edge } = await edgeForTest(context, site);
  const post = fresh();
  (await edge.like(post, "here")).ok();
  (await site.client.like(post, "elsewhere")).ok();
  const boundEnds = performance.now() + 2000;
  for (let count = 0; count !== 2;) {
    const [isPastBound, reply] = [performance.now() > boundEnds, await readCount(edge, post)];
    count = reply.json<{ count: number }>().count;
    assert.ok(count === 2 || (count === 1 && (!isPastBound || isStale(reply))), `${count}`);
  }
});

test("a like does not open a count that is closed to the public", async (context) => {
  const { edge } = await edgeForTest(context, site);
  const post = fresh();
  (await edge.like(post, "fan", true, "hidden")).ok();
  assert.equal((await readCount(edge, post, "hidden")).status, 403);
});
