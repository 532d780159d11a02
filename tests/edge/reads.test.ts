import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, eventuallyEqual, fresh, together } from "../../tools/stack/index.ts";
import { COUNTS, problem } from "./proxy.ts";
import { assertUnavailable, cacheStatus, edgeForTest, isStale, query, readCount, siteForFile } from "./rig.ts";

const ITEMS = "/edge/v1/items";
const site = await siteForFile();
const origin = site.client;

async function newItem(body: unknown = { v: 1 }, ns = "posts") {
  const id = fresh();
  await origin.putItem(id, body, ns);
  return id;
}

test("Cache-Status names the tiers that a read went through", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  proxy.restate({ ageMs: 0 });
  const id = await newItem();
  for (const read of [() => readCount(edge, id), () => edge.item(id)]) {
    const missed = /seawall-origin;.*, seawall-region; fwd=miss; ttl=\d, seawall-isolate; fwd=miss; ttl=\d$/;
    assert.match(cacheStatus(await read()), missed);
    await eventually(async () => assert.match(cacheStatus(await read()), /^seawall-isolate; hit; ttl=\d$/));
  }
});

test("the first reader hangs up while 50 wait, and one call answers them all", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  for (const [route, calledRoute, body] of [
    ["items", ITEMS, { v: 1 }],
    ["counts", COUNTS, { count: 0 }],
  ] as const) {
    const release = proxy.hold(id);
    const first = new AbortController();
    const left = assert.rejects(edge.call("GET", `/v1/${route}/posts/${id}`, { signal: first.signal }));
    await eventually(() => proxy.callsFor(calledRoute, id).length === 1);
    const waiting = together(50, () => edge.call("GET", `/v1/${route}/posts/${id}`));
    first.abort();
    await left;
    // A request sent after the 50, and answered, shows that they have had time to arrive.
    (await readCount(edge, fresh())).ok();
    assert.equal(proxy.callsFor(calledRoute, id).length, 1);
    release();
    const replies = await waiting;
    for (const reply of replies) assert.deepEqual(reply.json(), body);
    assert.ok(replies.filter((reply) => cacheStatus(reply).includes("seawall-origin")).length > 1);
  }
});

test("100 missed counts cost one call, and only the misses are asked for", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  proxy.restate({ ageMs: 0 });
  const page = fresh();
  const ids = Array.from({ length: 100 }, (_, index) => `${page}/文 ${index}`);
  await origin.likeAll(ids[99], ["a", "b"]);
  await eventuallyEqual(() => origin.count(ids[99]), 2);
  (await readCount(edge, ids[0])).ok();
  const reply = await edge.call("GET", `/v1/counts/posts?${query(ids)}`);
  assert.deepEqual(reply.json(), { counts: Object.fromEntries(ids.map((id, index) => [id, index === 99 ? 2 : 0])) });
  assert.deepEqual(
    proxy.callsFor(COUNTS, page).map((call) => call.entries.length),
    [1, 99],
  );
  assert.match(cacheStatus(reply), /^seawall-isolate; hit/, "the oldest entry speaks for the reply");
});

test("in a batch an unknown count is null, and with none known the read fails", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const [known, unknown] = [fresh(), fresh()];
  (await readCount(edge, known)).ok();
  proxy.intercept = async (call) => {
    const results = call.entries.map(() => ({ Err: { status: 503, detail: "MySQL is away" } }));
    return { status: 200, headers: {}, text: JSON.stringify({ results }) };
  };
  const partial = await edge.call("GET", `/v1/counts/posts?${query([known, unknown])}`);
  assert.deepEqual(partial.json(), { counts: { [known]: 0, [unknown]: null } });
  assert.equal(partial.headers.get("cache-control"), "private, no-store");
  const none = await edge.call("GET", `/v1/counts/posts?${query([unknown])}`);
  assertUnavailable(none);
  assert.equal(none.detail, "MySQL is away");
});

test("a value that comes through cold tiers just before it expires gets no new life", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  await origin.likeAll(id, ["a"]);
  await eventuallyEqual(() => origin.count(id), 1);
  for (const [read, boundMs, update] of [
    [() => edge.item(id), 3000, () => origin.putItem(id, { v: 2 })],
    [() => readCount(edge, id), 2000, () => origin.likeAll(id, ["b"])],
  ] as const) {
    proxy.restate({ ageMs: boundMs - 200 });
    const old = await read();
    const expiresAt = performance.now() + 200;
    assert.ok(Number(old.headers.get("age")) >= boundMs / 1000, "a cache downstream may not keep it either");
    assert.equal(old.headers.get("cache-control"), `public, max-age=${boundMs / 1000}`);
    await update();
    proxy.restate({ ageMs: 0 });
    await eventually(() => performance.now() > expiresAt);
    assert.match(cacheStatus(await read()), /seawall-origin;.*seawall-isolate; fwd=miss/);
  }
});

test("time in transit counts towards a value's age", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  proxy.restate({ ageMs: 2500 });
  const restated = proxy.intercept!;
  proxy.intercept = async (call) => {
    const arrivesAt = performance.now() + 600;
    const answer = await restated(call);
    await eventually(() => performance.now() > arrivesAt);
    return answer;
  };
  assert.ok(isStale((await edge.item(id)).ok()));
});

test("the reader that starts a refresh gets a fresh value without waiting for it", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  // A busy machine may miss the half second between the start of refreshing and the bound.
  await eventually(async () => {
    const id = await newItem();
    proxy.restate({ ageMs: 2300 });
    (await edge.item(id)).ok();
    const release = proxy.hold(id);
    while (proxy.callsFor(ITEMS, id).length < 2) {
      assert.equal(cacheStatus(await edge.item(id)), "seawall-isolate; hit; ttl=0");
    }
    release();
  });
});

test("a busy item is revalidated, with its hits, and an update arrives", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  const { headers } = await edge.item(id);
  let reads = 0;
  while (proxy.callsFor(ITEMS, id).length < 2) {
    (await edge.item(id)).ok();
    reads++;
  }
  const refresh = proxy.callsFor(ITEMS, id)[1];
  assert.equal(refresh.headers["if-none-match"], headers.get("etag"));
  const hits = Number(refresh.headers["seawall-hits"]);
  assert.ok(hits > 0 && hits <= reads, `${hits} hits reported of ${reads} reads`);
  await eventuallyEqual(() => refresh.answer?.status, 304);
  assert.deepEqual((await edge.item(id)).json(), { v: 1 });
  await origin.putItem(id, { v: 2 });
  await eventuallyEqual(async () => (await edge.item(id)).json(), { v: 2 });
});

test("hits on a count are reported with its refresh", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = fresh();
  let reads = 0;
  for (; proxy.callsFor(COUNTS, id).length < 2; reads++) (await readCount(edge, id)).ok();
  const [first, second] = proxy.callsFor(COUNTS, id).map((call) => call.entries[0].hits);
  assert.equal(first, 0);
  assert.ok(second > 0 && second < reads, `${second} hits reported of ${reads} reads`);
});

test("a missing item is remembered, and an origin's error is not", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = fresh();
  proxy.intercept = async () => problem(503, "the source failed");
  assertUnavailable(await edge.item(id));
  proxy.intercept = undefined;
  assert.equal((await edge.item(id)).status, 404);
  await eventually(async () => {
    const reply = await edge.item(id);
    assert.equal(reply.status, 404);
    assert.equal(reply.headers.get("cache-control"), "public, max-age=3");
    assert.match(cacheStatus(reply), /^seawall-isolate; hit/);
  });
});

test("an item of the largest size comes back unchanged", async (context) => {
  const { edge } = await edgeForTest(context, site);
  const body = `"价${"x".repeat(1024 * 1024 - 5)}"`;
  const id = await newItem(body);
  for (const reply of await together(3, () => edge.item(id), 1)) assert.ok(reply.ok().text === body);
});

test("an item waits while 16 MiB of others are being read, and a small one passes", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const { promise: released, resolve: release } = Promise.withResolvers<void>();
  const large = `"${"x".repeat(1024 * 1024 - 100)}"`;
  proxy.intercept = async ({ path }) => {
    const text = path.includes("small") ? "1" : large;
    const headers = { "seawall-age-ms": "0", "content-length": `${text.length}` };
    return { status: 200, headers, text, textAfter: path.includes("slow") ? released : undefined };
  };
  const passSmallOne = async () => assert.equal((await edge.item(`small-${fresh()}`)).ok().text, "1");
  await passSmallOne();
  const started = performance.now();
  const slow = Promise.all(Array.from({ length: 16 }, (_, index) => edge.item(`slow-${index}`)));
  await eventually(() => proxy.callsFor(ITEMS, "slow").length >= 16);
  await passSmallOne();
  let answeredMs = Infinity;
  const next = edge.item("next").finally(() => (answeredMs = performance.now() - started));
  await eventually(() => proxy.callsFor(ITEMS, "next").length > 0);
  await together(5, passSmallOne, 1);
  // After 2 s the slow calls give up, and make room.
  assert.ok(answeredMs >= 2000, `answered after ${answeredMs} ms`);
  release();
  await Promise.all([slow, next]);
  await eventually(async () => assert.ok((await edge.item("next")).ok().text === large));
});

test("every kind of call names the edge as its user agent", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  const replies = [edge.item(id), readCount(edge, id), edge.like(id, "fan"), edge.call("GET", "/v1/top/posts")];
  for (const reply of await Promise.all(replies)) reply.ok();
  for (const { headers } of proxy.calls) assert.match(headers["user-agent"], /^seawall-edge\/\d+\.\d+\.\d+$/);
});

test("an item of a service namespace never leaves, whatever token is shown", async (context) => {
  const { edge } = await edgeForTest(context, site);
  const id = await newItem({ hidden: "treasure" }, "secret");
  for (const token of [undefined, edge.token("user"), site.secrets.service]) {
    const reply = await edge.call("GET", `/v1/items/secret/${id}`, { token });
    assert.equal(reply.status, 403);
    assert.doesNotMatch(reply.text, /treasure/);
  }
});

test("once the origin refuses an item, no outage brings it back", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const id = await newItem();
  (await edge.item(id)).ok();
  proxy.intercept = async () => problem(403, "closed to the public");
  await eventuallyEqual(async () => (await edge.item(id)).status, 403);
  // The region's copy is deleted after the reply.
  await together(5, () => edge.item(id), 1);
  proxy.intercept = async () => "cut";
  assertUnavailable(await edge.item(id));
});

test("the top list is merged, and kept by namespace and limit alone", async (context) => {
  const { edge, proxy } = await edgeForTest(context, site);
  const replies = await together(20, (index) => edge.call("GET", `/v1/top/posts?limit=07&noise=${index}`));
  for (const reply of replies) assert.ok(Array.isArray(reply.json<{ top: unknown }>().top));
  const calls = proxy.callsFor("/v1/top", "posts");
  assert.deepEqual(new Set(calls.map((call) => call.path)), new Set(["/v1/top/posts?limit=7"]));
  assert.ok(calls.length < 5, `${calls.length} calls`);
  assert.equal(calls[0].headers.authorization, undefined);
});
